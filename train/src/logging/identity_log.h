#pragma once

#include <memory>
#include <string>

#include "options/task_options.h"

/// The line of the log that says who numbered this process.
namespace lockstep::train {

/// Such as "the rank comes from RANK, and the world size from --world-size".
std::string describe_identity(const FlagSources& given);

/// Every rank prints its line at the start, as each has flags and variables of its own.
std::shared_ptr<Callback> identity_log(std::string line);

}  // namespace lockstep::train
