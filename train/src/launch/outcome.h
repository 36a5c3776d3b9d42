#pragma once

#include <string>

namespace lockstep::train {

constexpr int status_failed = 1;
constexpr int status_bad_input = 2;
constexpr int status_of_signal(int signal) {
  return 128 + signal;
}
constexpr int signal_of_status(int status) {
  return status - 128;
}

/// How a program or a job ended.
struct Outcome {
  int status = 0;
  std::string cause{};  ///< The last line of standard error, unless the status is 0.
};

}  // namespace lockstep::train
