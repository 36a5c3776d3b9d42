#pragma once

#include <functional>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/data/loader.h"
#include "lockstep/dist/ddp.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/loss.h"
#include "lockstep/nn/optimizers.h"

/// What the lessons share.
namespace lesson {

/// Each lesson defines these two. main() runs teach(), or answers --help with the summary.
extern const char* const summary;
void teach();

/// Runs `body` on each rank of a new process group. The ranks are threads, so that a lesson needs
/// no launcher, but they meet and talk just as processes do. Throws what the first to fail threw.
void on_ranks(int count, const std::function<void(lockstep::dist::ProcessGroup&)>& body);

/// Every call on a group passes through start(), so this wrapper sees all the traffic.
class ObservedGroup final : public lockstep::dist::ProcessGroup {
 public:
  using Observer = std::function<void(const lockstep::dist::Operation&)>;

  ObservedGroup(ProcessGroup& group, Observer observer)
      : ProcessGroup(group.membership()), group_(group), observer_(std::move(observer)) {}

  lockstep::dist::Work start(const lockstep::dist::Operation& operation) override {
    observer_(operation);
    return group_.start(operation);
  }

 private:
  ProcessGroup& group_;
  Observer observer_;
};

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
