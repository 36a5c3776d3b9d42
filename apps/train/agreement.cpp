#include "train/agreement.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "lockstep/internal/check.h"

namespace lockstep::train {
namespace {

constexpr auto flags_that_may_differ = std::to_array<std::string_view>(
    {"data", "download", "workers", "init-from", "global-batch-size", "rank", "world-size",
     "local-rank", "dist-url", "dist-timeout", "device", "gpu", "dist-backend", "threads",
     "save-dir", "overwrite", "print-freq"});

// The first letter of a failure, as it travels between the ranks.
constexpr char bad_input = 'i';
constexpr char other_failure = 'f';

}  // namespace

void succeed_together(dist::ProcessGroup& group, const std::function<void()>& action) {
  std::string failure;
  try {
    action();
  } catch (const InputError& error) {
    failure = bad_input + std::string(error.what());
  } catch (const std::exception& error) {
    failure = other_failure + std::string(error.what());
  }

  const std::vector<std::string> failures = dist::all_gather_strings(group, failure);
  const auto first = std::ranges::find_if_not(failures, &std::string::empty);
  if (first == failures.end()) return;
  const bool is_everywhere = std::ranges::count(failures, *first) == group.size();
  const std::string place = is_everywhere ? "" : fmt::format("rank {}: ", first - failures.begin());
  if (first->front() == bad_input) throw InputError(place + first->substr(1));
  throw Error(place + first->substr(1));
}

void require_same(dist::ProcessGroup& group, const std::string& what, const std::string& value) {
  const std::vector<std::string> values = dist::all_gather_strings(group, value);
  for (int rank = 1; rank < group.size(); ++rank) {
    if (values[rank] == values[0]) continue;
    internal::reject("the ranks differ in {}: it is {} on rank 0, but {} on rank {}", what,
                     values[0], values[rank], rank);
  }
}

void require_same_flags(dist::ProcessGroup& group, const std::vector<Flag>& flags) {
  for (const Flag& flag : flags) {
    const std::string& name = flag.names.front();
    if (std::ranges::count(flags_that_may_differ, name) == 0) {
      require_same(group, "--" + name, to_string(flag.get()));
    }
  }
}

int64_t from_rank_zero(dist::ProcessGroup& group, int64_t value) {
  const Tensor shared = Tensor::full({}, value, {.dtype = DType::int64});
  group.broadcast(shared).wait();
  return shared.item<int64_t>();
}

}  // namespace lockstep::train
