#include "explain/bottleneck.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "loop/agreement.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

/// Less of the time than this is not worth a flag, nor a rank's name.
constexpr double least_notable_share = 0.05;

constexpr const char* fewer_steps =
    "--accumulate or a larger --batch-size would send less often, with a larger global batch";

std::string remedy_for_latency(const LinkUse& link, const Options& options) {
  if (link.collectives <= 4) return fewer_steps;
  if (options.sync == "naive") return "--sync overlap would pack the gradients into few of them";
  if (options.sync_bn) return "Without --sync-bn, there would be two fewer for each batch norm";
  return "A larger --bucket-mb would make fewer of them";
}

/// `seconds` is the time of a step on the link.
std::string remedy_for_bandwidth(const LinkUse& link, double seconds, const Options& options) {
  const auto compress = options.get<std::string>("compress");
  if (options.get<bool>("shard-optimizer")) {
    return std::string("--shard-optimizer also sends the weights, uncompressed, so leave it out") +
           (compress == "none" && !link.has_own_hook ? ", and then try --compress" : "");
  }
  if (link.has_own_hook) return fewer_steps;
  if (compress == "powersgd") {
    return (options.get<int64_t>("powersgd-rank") > 1
                ? "A lower --powersgd-rank would send less, and "
                : "") +
           std::string(fewer_steps);
  }
  // Backward takes about two thirds of the computing, and the first bucket leaves within it.
  const double can_hide = (link.step_seconds - link.exposed_seconds) / 2;
  if (options.sync != "overlap" && seconds <= can_hide)
    return "--sync overlap would send during backward, with the same bits";
  if (compress == "none" && seconds / 2 <= can_hide)
    return "--compress bf16 would halve the gradients' bytes, which backward can then mostly hide";
  return "--compress powersgd would send a small fraction of them, at some cost in accuracy";
}

/// The shorter of two, as the first also lines the ranks up.
double time_all_reduce(dist::ProcessGroup& group, int64_t count) {
  const Tensor zeros = Tensor::zeros({count}, {.device = group.device()});
  std::chrono::duration<double> least = std::chrono::hours(1);
  for (int turn = 0; turn < 2; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    group.all_reduce(zeros).wait();
    zeros.select(0, 0).item();  // Waits for a GPU.
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  return least.count();
}

}  // namespace

std::string straggler_in_words(const std::vector<TimeSplit>& by_rank) {
  constexpr double fewest_seconds = 0.2;
  if (by_rank.front().total() < fewest_seconds)
    return "That is too short to tell a straggler from noise.";
  std::vector<size_t> ranks(by_rank.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::sort(ranks, {}, [&](size_t rank) { return by_rank[rank].busy(); });
  const size_t middle = ranks[(ranks.size() - 1) / 2];
  const TimeSplit& usual = by_rank[middle];
  const TimeSplit& slowest = by_rank[ranks.back()];
  const double lag = slowest.busy() - usual.busy();
  if (lag < slowest.total() * least_notable_share) {
    return "No straggler: no rank is behind by 5% of the time. Waiting that is spread evenly comes "
           "from ranks being late in turns.";
  }
  const bool is_loading = slowest.data - usual.data > slowest.compute - usual.compute;
  return fmt::format(
      "The straggler is rank {}: its own work took {:.3f} s longer than rank {}'s, mostly in {}.",
      ranks.back(), lag, middle, is_loading ? "loading data" : "computing");
}

LinkSpeed measure_link(dist::ProcessGroup& group) {
  constexpr double long_enough = 0.04;
  constexpr int64_t most_elements = 1 << 20;
  LinkSpeed speed{.latency = std::min(time_all_reduce(group, 1), time_all_reduce(group, 1))};
  for (int64_t count = 1 << 12;; count *= 4) {
    const int64_t before = group.bytes_sent();
    const double seconds = std::max(time_all_reduce(group, count) - speed.latency, 0.0);
    speed.seconds_per_byte = 2 * seconds / static_cast<double>(group.bytes_sent() - before);
    const bool goes_on = seconds < long_enough && count < most_elements;
    if (from_rank_zero(group, int64_t{goes_on}) == 0) return speed;
  }
}

std::string advice_on_link(const LinkUse& link, const Options& options) {
  const double share = link.exposed_seconds / link.step_seconds;
  const std::string cost = fmt::format("Communication takes {:.0f}% of the time", 100 * share);
  if (!(share >= least_notable_share)) return cost + ", so no flag for the link would help.";
  if (link.is_shared_memory) {
    return fmt::format("{}, through shared memory, where compressing costs more than it saves. {}.",
                       cost, fewer_steps);
  }
  const double for_latency = link.collectives * link.speed.latency;
  const double for_bytes = link.bytes * link.speed.seconds_per_byte;
  if (for_latency + for_bytes < link.exposed_seconds / 2) {
    return cost +
           ", but the link is fast enough for most of that, so no flag for it would help. The "
           "ranks "
           "may be short of cores.";
  }
  if (for_latency > for_bytes) {
    return fmt::format("{}, mostly for latency: {} for each of a step's {}. {}.", cost,
                       as_duration(link.speed.latency),
                       counted(std::llround(link.collectives), "collective"),
                       remedy_for_latency(link, options));
  }
  return fmt::format("{}, mostly for the bytes, which leave at about {} Mbit/s. {}.", cost,
                     three_digits(8e-6 / link.speed.seconds_per_byte),
                     remedy_for_bandwidth(link, for_latency + for_bytes, options));
}

}  // namespace lockstep::train
