#pragma once

#include <string>
#include <vector>

#include "launch/outcome.h"

namespace lockstep::cli {

/// Prints each check as it ends, so that a crash or a hang shows where it happened.
class Findings {
 public:
  static void heading(const std::string& title);
  static void fact(const std::string& subject, const std::string& text);
  static void pass(const std::string& subject, const std::string& text);
  /// Something is amiss that training on this machine does not need.
  void warn(const std::string& subject, const std::string& text, const std::string& advice);
  void fail(const std::string& subject, const std::string& text, const std::string& advice);

  /// Prints the advice, each piece once.
  train::Outcome conclude() const;

 private:
  void advise(const std::string& advice);

  std::vector<std::string> failures_;
  std::vector<std::string> advice_;
};

/// The CPU's chosen instruction set on all threads, against the portable one on a single thread.
void compare_cpu_ops(Findings& findings);

/// A GPU in each precision that it has, against the CPU in float32.
void compare_gpu_ops(int index, Findings& findings);

/// Starts ranks as processes on loopback: over Gloo, and with `gpus` above 0 also over NCCL.
void check_collectives(int gpus, bool has_nccl, Findings& findings);

}  // namespace lockstep::cli
