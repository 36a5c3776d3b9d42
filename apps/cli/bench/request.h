#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "lockstep/train/task.h"

namespace lockstep::cli::bench {

enum class Kind { step, ops, all_reduce, loader, peak };

/// What one set of ranks is to measure: the trainer's options, and the flags that it lacks.
/// settle() fills in those that are zero or empty, and a negative `workers` or `seconds`.
struct Request : train::Options {
  Request() : Options{.workers = -1, .batch_size = 0} {}

  Kind kind = Kind::step;
  std::string arch;
  std::string dataset;
  int64_t image_size = 0;
  bool no_augment = false;
  int ranks = 0;
  std::vector<std::string> filters;
  std::set<int64_t> bytes;
  double seconds = -1;
};

struct Workload {
  const char* arch;
  const char* dataset;
};

/// The two that the suite measures in most ways. They are the defaults of those flags too.
extern const Workload small_workload;
extern const Workload usual_workload;

/// What `lockstep bench` measures with no subcommand, on the device and for the time of `common`.
std::vector<Request> default_suite(Request common);

/// Makes the device "cpu" or "cuda", and the precision one for the GPUs of that many ranks. Throws
/// an InputError if the device cannot be used, or cannot heed the request.
void settle_device(Request& request, int ranks);

/// That of rank 0, for a settled device.
Device first_device(const Request& request);

/// How many GPUs that many ranks take, for a settled device.
int gpus_used(const Request& request, int ranks);

/// Throws an InputError if the members do not fit together, before any time goes into measuring.
Request settle(Request request);

}  // namespace lockstep::cli::bench
