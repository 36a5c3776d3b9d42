#pragma once

#include <string_view>

#include "stand_in/control.h"

namespace lockstep::stand_in {

/// Empty if the variable is not set.
std::string_view environment_variable(const char* name);

/// A value that makes no sense is a violation, so that a misspelt test cannot pass.
Settings settings_from_environment();

}  // namespace lockstep::stand_in
