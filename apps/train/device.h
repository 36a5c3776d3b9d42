#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/dist/process_group.h"

#include "train/config.h"

/// Where a rank computes, and in which precision.
namespace lockstep::train {

/// Meets the other ranks, and takes a device as the flags say.
std::unique_ptr<dist::ProcessGroup> join_group(const Config& config);

/// Throws if the device lacks the precision.
void check_precision(const Config& config, const dist::Membership& self);

/// For Autocast.
std::optional<DType> compute_type(const Config& config);

/// Such as "cuda:0, NVIDIA H100" or "cpu, avx2, 4 threads".
std::string describe_device(Device device);

/// What was chosen for the user and why, and the flags that this device has no use for.
std::vector<std::string> notes_on_device(const Config& config, const dist::Membership& self);

}  // namespace lockstep::train
