#include "explain/bottleneck.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "text/format.h"

namespace lockstep::train {
namespace {

/// Less of the time than this is not worth a flag, nor a rank's name.
constexpr double least_notable_share = 0.05;

constexpr const char* fewer_steps =
    "--accumulate or a larger --batch-size would send less often, with a larger global batch";

std::string remedy_for_latency(const LinkUse& link, const Options& options) {
  if (options.sync_bn) return "Without --sync-bn, there would be two fewer for each batch norm";
  if (options.sync == "naive") return "--sync overlap would pack the parameters into few of them";
  return link.collectives > 4 ? "A larger --bucket-mb would make fewer of them" : fewer_steps;
}

std::string remedy_for_bandwidth(const LinkUse& link, const Options& options) {
  const auto compress = options.get<std::string>("compress");
  if (options.get<bool>("shard-optimizer") && compress != "none")
    return "--shard-optimizer sends the parameters uncompressed, so leave it out";
  if (link.has_own_hook) return fewer_steps;
  if (compress == "powersgd")
    return std::string("A lower --powersgd-rank would send less, and ") + fewer_steps;
  // Backward takes about two thirds of the computing, and the first bucket leaves within it.
  const double can_hide = (link.step_seconds - link.exposed_seconds) / 2;
  if (options.sync != "overlap" && link.collective_seconds <= can_hide)
    return "--sync overlap would send during backward, with the same bits";
  if (compress == "none" && link.collective_seconds / 2 <= can_hide)
    return "--compress bf16 would halve the gradients' bytes, which backward can then mostly hide";
  return "--compress powersgd would send a small fraction of them, at some cost in accuracy";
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

std::string advice_on_link(const LinkUse& link, const Options& options) {
  const double share = link.exposed_seconds / link.step_seconds;
  const std::string cost = fmt::format("Communication takes {:.0f}% of the time", 100 * share);
  if (!(share >= least_notable_share)) return cost + ", so no flag for the link would help.";
  if (link.is_shared_memory) {
    return fmt::format("{}, through shared memory, where compressing costs more than it saves. {}.",
                       cost, fewer_steps);
  }
  const double sending_seconds = link.collective_seconds - link.collectives * link.latency;
  if (sending_seconds < link.collective_seconds / 2) {
    return fmt::format(
        "{}, mostly for latency: {} for each of a step's {}. {}.", cost, as_duration(link.latency),
        counted(std::llround(link.collectives), "collective"), remedy_for_latency(link, options));
  }
  return fmt::format("{}, mostly for the bytes, which leave at about {} Mbit/s. {}.", cost,
                     three_digits(link.bytes * 8e-6 / sending_seconds),
                     remedy_for_bandwidth(link, options));
}

}  // namespace lockstep::train
