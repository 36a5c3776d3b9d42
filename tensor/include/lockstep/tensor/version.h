#pragma once

#include <string>

namespace lockstep {

/// The library's version, such as "0.1.0".
std::string version();

/// Builds with the same number compute the same bits on any CPU. It goes up when the bits change.
int arithmetic_version();

}  // namespace lockstep
