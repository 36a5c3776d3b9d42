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

}  // namespace lockstep::cli
