#pragma once

#include <string>

namespace lockstep::internal {

/// Of the library that was loaded, which may be newer than that of the build.
std::string onednn_version();

}  // namespace lockstep::internal
