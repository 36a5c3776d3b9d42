#include "train/agreement.h"

#include <algorithm>
#include <array>
#include <string_view>

#include <fmt/ranges.h>

#include "lockstep/internal/check.h"

namespace lockstep::train {
namespace {

constexpr auto flags_that_may_differ =
    std::to_array<std::string_view>({"data",
                                     "download",
                                     "workers",
                                     "init-from",
                                     "pretrained",
                                     "multiprocessing-distributed",
                                     "global-batch-size",
                                     "rank",
                                     "world-size",
                                     "local-rank",
                                     "dist-url",
                                     "dist-timeout",
                                     "device",
                                     "gpu",
                                     "dist-backend",
                                     "threads",
                                     "save-dir",
                                     "overwrite",
                                     "checkpoint-every",
                                     "resume",
                                     "print-freq",
                                     "explain",
                                     "trace",
                                     "trace-steps",
                                     "tensorboard"});

// The first letter of a failure, as it travels between the ranks.
constexpr char bad_input = 'i';
constexpr char other_failure = 'f';

/// Such as "rank 0, rank 1 and rank 3".
std::string ranks_with(const std::string& value, const std::vector<std::string>& values) {
  constexpr size_t most_named = 4;
  std::vector<std::string> names;
  for (size_t rank = 0; rank < values.size(); ++rank) {
    if (values[rank] == value) names.push_back(fmt::format("rank {}", rank));
  }
  if (names.size() == 1) return names[0];
  const size_t listed = std::min(names.size() - 1, most_named);
  const size_t rest = names.size() - listed;
  const std::string last = rest == 1 ? names.back() : fmt::format("{} more", rest);
  names.resize(listed);
  return fmt::format("{} and {}", fmt::join(names, ", "), last);
}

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

std::string difference_in(dist::ProcessGroup& group, const std::string& what,
                          const std::string& value) {
  const std::vector<std::string> values = dist::all_gather_strings(group, value);
  std::vector<std::string> parts;
  for (auto one = values.begin(); one != values.end(); ++one) {
    if (std::find(values.begin(), one, *one) != one) continue;
    parts.push_back(fmt::format("{} on {}", *one, ranks_with(*one, values)));
  }
  if (parts.size() == 1) return {};
  return fmt::format("the ranks differ in {}: it is {}, but {}", what, parts[0],
                     fmt::join(parts.begin() + 1, parts.end(), ", and "));
}

void require_same(dist::ProcessGroup& group, const std::string& what, const std::string& value) {
  const std::string difference = difference_in(group, what, value);
  if (!difference.empty()) throw InputError(difference);
}

bool may_differ_between_ranks(const std::string& flag) {
  return std::ranges::count(flags_that_may_differ, flag) > 0;
}

void require_same_settings(dist::ProcessGroup& group, const App& app, const Config& config) {
  Settings settings = settings_of(app, config);
  std::erase_if(settings,
                [](const auto& setting) { return may_differ_between_ranks(setting.first); });
  std::string all;
  for (const auto& [name, value] : settings) all += to_string(value) + '\n';
  if (difference_in(group, "", all).empty()) return;
  for (const auto& [name, value] : settings)
    require_same(group, name_in_messages(name, config), to_string(value));
}

void require_on_rank_zero_too(dist::ProcessGroup& group, const std::string& flag, bool is_given) {
  const std::vector<std::string> all = dist::all_gather_strings(group, is_given ? flag : "");
  const auto first = std::ranges::find(all, flag);
  if (first == all.begin() || first == all.end()) return;
  internal::reject("rank {} was given {}, but rank 0, which reads the file, was not",
                   first - all.begin(), flag);
}

void share_watching_flags(dist::ProcessGroup& group, Config& config) {
  const Tensor wishes = Tensor::from<int64_t>(
      {config.explain ? 1 : 0, config.tensorboard ? 1 : 0, config.trace ? config.trace_steps : 0});
  group.all_reduce(wishes, dist::ReduceOp::max).wait();
  const std::vector<int64_t> most = wishes.to_vector<int64_t>();
  config.explain = most[0] > 0;
  config.tensorboard = most[1] > 0;
  config.trace = most[2] > 0;
  if (config.trace) config.trace_steps = most[2];
}

std::string from_rank_zero(dist::ProcessGroup& group, std::string bytes) {
  if (group.size() == 1) return bytes;
  const int64_t size = from_rank_zero(group, std::ssize(bytes));
  Tensor shared = Tensor::empty({size}, {DType::uint8});
  if (group.rank() == 0) std::ranges::copy(bytes, shared.mutable_data<uint8_t>());
  group.broadcast(shared).wait();
  return {shared.data<uint8_t>(), shared.data<uint8_t>() + size};
}

int64_t from_rank_zero(dist::ProcessGroup& group, int64_t value) {
  const Tensor shared = Tensor::full({}, value, {.dtype = DType::int64});
  group.broadcast(shared).wait();
  return shared.item<int64_t>();
}

}  // namespace lockstep::train
