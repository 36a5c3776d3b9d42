#pragma once

#include <string>

#include "bench/result.h"

namespace lockstep::cli::bench {

/// Prints results as they come, under a new heading whenever their kind changes.
class Table {
 public:
  void print(const Result& result);

 private:
  std::string kind_;
};

}  // namespace lockstep::cli::bench
