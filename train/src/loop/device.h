#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/dist/slow_link.h"
#include "lockstep/train/options.h"

/// Where a rank computes, in which precision, and over which link.
namespace lockstep::train {

/// Throws if the device lacks the precision.
void check_precision(const Options& options, const dist::Membership& self);

/// The settings that hold for the whole process: threads, TF32 and determinism.
void configure_backends(const Options& options);

/// For Autocast.
std::optional<DType> compute_type(const Options& options);

/// Such as "cuda:0, NVIDIA H100" or "cpu, avx2, 4 threads".
std::string describe_device(Device device);

/// What was chosen for the user and why, and the flags that this device has no use for.
std::vector<std::string> notes_on_device(const Options& options, const dist::Membership& self);

/// What the --simulated flags ask for, if anything.
std::optional<dist::LinkOptions> simulated_link(const Options& options);

/// Such as "simulated link of 5 ms and 100 Mbit/s". Empty if none slows this many ranks.
std::string describe_link(const Options& options, int world_size);

}  // namespace lockstep::train
