#pragma once

#include <functional>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lockstep/dist/process_group.h"

/// What the lessons share.
namespace lesson {

/// A lesson's main: runs `teach`, or answers --help with `summary`. Returns the exit status.
int run(int argc, char** argv, const char* summary, void (*teach)());

/// Runs `body` on each rank of a new process group. The ranks are threads, so that a lesson needs
/// no launcher, but they meet and talk just as processes do. Throws what the first to fail threw.
void on_ranks(int count, const std::function<void(lockstep::dist::ProcessGroup&)>& body);

/// Prints on rank 0 only.
template <typename... Values>
void print_once(const lockstep::dist::ProcessGroup& group, fmt::format_string<Values...> format,
                Values&&... values) {
  if (group.rank() == 0) fmt::print(format, std::forward<Values>(values)...);
}

/// A collective: prints each rank's `line`, in the order of the ranks.
void print_each(lockstep::dist::ProcessGroup& group, const std::string& line);

/// Eight hex digits that depend on every bit of the tensor.
std::string hash_of(const lockstep::Tensor& tensor);

}  // namespace lesson
