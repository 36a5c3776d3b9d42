#pragma once

#include <string>

namespace lockstep {

/// The library's version, such as "0.1.0".
std::string version();

}  // namespace lockstep
