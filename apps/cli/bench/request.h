#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/train/options.h"

namespace lockstep::cli::bench {

enum class Kind { step, ops, all_reduce, loader, peak };

/// What one set of ranks is to measure. The members are named after the flags. settle() fills in
/// those that are zero or empty, and a negative `workers` or `seconds`.
struct Request {
  Kind kind = Kind::step;

  std::string arch{};
  std::string dataset{};
  int64_t image_size = 0;
  int64_t batch_size = 0;
  int64_t global_batch_size = 0;
  int workers = -1;
  bool no_augment = false;
  std::string optimizer = "sgd";

  int ranks = 0;
  std::string dist_backend = "auto";
  std::string sync = "overlap";
  double bucket_mb = train::Options().bucket_mb;

  std::string device = "auto";
  int threads = 0;
  std::string precision = "fp32";
  bool no_deterministic = false;

  std::vector<std::string> filters{};
  std::vector<int64_t> bytes{};
  double seconds = -1;
};

/// "cpu" or "cuda". Throws an InputError if the device cannot be used, or cannot heed the request.
std::string settle_device(const Request& request);

/// Throws an InputError if the members do not fit together, before any time goes into measuring.
Request settle(Request request);

/// For the parts of the trainer that the benchmark runs.
train::Options config_of(const Request& request);

}  // namespace lockstep::cli::bench
