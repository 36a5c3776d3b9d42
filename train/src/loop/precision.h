#pragma once

#include <optional>
#include <string>

#include "lockstep/dist/process_group.h"
#include "lockstep/train/options.h"

#include "checkpoint/resume.h"

/// What --precision auto chooses.
namespace lockstep::train {

/// Empty if the device has tf32, and so bf16.
std::string why_no_tf32(Device device);

/// A collective: replaces "auto" by one precision for all ranks. That is the checkpoint's, if there
/// is one and all devices have it. Returns a note for the log, if there was a choice to make.
std::optional<std::string> settle_precision(Options& options, const std::optional<Resume>& resume,
                                            dist::ProcessGroup& group);

}  // namespace lockstep::train
