#pragma once

#include <string>
#include <vector>

namespace lockstep::train {

/// The one of the `known` flags that a user probably meant, by another program's name for it or by
/// a slip. Empty if there is none. All are without their leading dashes.
std::string suggest_flag(const std::string& unknown, const std::vector<std::string>& known);

}  // namespace lockstep::train
