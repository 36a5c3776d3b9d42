#pragma once

#include <string>

#include "lockstep/train/task.h"

namespace lockstep::vision {

/// The task of classifying pictures, for one rank. `dataset` and `arch` are the defaults of those
/// flags. The name, the description and the general defaults are left to the program.
train::Task classification(const std::string& dataset, const std::string& arch);

}  // namespace lockstep::vision
