#include "loop/agreement.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "lockstep/internal/check.h"

namespace lockstep::train {
namespace {

// The first letter of a failure, as it travels between the ranks.
constexpr char bad_input = 'i';
constexpr char other_failure = 'f';

}  // namespace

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

int64_t largest_on_any_rank(dist::ProcessGroup& group, int64_t value) {
  const Tensor shared = Tensor::full({}, value, {.dtype = DType::int64});
  group.all_reduce(shared, dist::ReduceOp::max).wait();
  return shared.item<int64_t>();
}

std::string from_rank(dist::ProcessGroup& group, int root, std::string bytes) {
  if (group.size() == 1) return bytes;
  const Tensor length = Tensor::full({}, std::ssize(bytes), {.dtype = DType::int64});
  group.broadcast(length, root).wait();
  const auto size = length.item<int64_t>();
  Tensor shared = Tensor::empty({size}, {DType::uint8});
  if (group.rank() == root) std::ranges::copy(bytes, shared.mutable_data<uint8_t>());
  // Each piece has a deadline of its own, so the timeout does not limit a file on a slow link.
  constexpr int64_t piece = 4 << 20;
  for (int64_t first = 0; first < size; first += piece)
    group.broadcast(shared.slice(0, first, first + piece), root).wait();
  if (group.rank() == root) return bytes;
  return {shared.data<uint8_t>(), shared.data<uint8_t>() + size};
}

std::string from_rank_zero(dist::ProcessGroup& group, std::string bytes) {
  return from_rank(group, 0, std::move(bytes));
}

int64_t from_rank_zero(dist::ProcessGroup& group, int64_t value) {
  const Tensor shared = Tensor::full({}, value, {.dtype = DType::int64});
  group.broadcast(shared).wait();
  return shared.item<int64_t>();
}

std::string pack_strings(const std::vector<std::string_view>& strings) {
  std::string bytes;
  for (const std::string_view one : strings) {
    const uint64_t size = one.size();
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(one);
  }
  return bytes;
}

std::vector<std::string> unpack_strings(std::string_view bytes) {
  std::vector<std::string> strings;
  for (uint64_t size = 0; bytes.size() >= sizeof size; bytes.remove_prefix(size)) {
    std::memcpy(&size, bytes.data(), sizeof size);
    bytes.remove_prefix(sizeof size);
    internal::require(size <= bytes.size(), "a message from another rank is cut short");
    strings.emplace_back(bytes.substr(0, size));
  }
  return strings;
}

}  // namespace lockstep::train
