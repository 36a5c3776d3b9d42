#include "explain/time_text.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "explain/section.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

/// What the rank itself was doing when a collective began.
std::string moment_in_step(const dist::Span& collective, const std::vector<dist::Span>& spans) {
  const auto computes = [](const dist::Span& span) {
    return span.activity == dist::Activity::forward || span.activity == dist::Activity::backward;
  };
  const auto next = std::ranges::find_if(
      spans, [&](const dist::Span& span) { return computes(span) && span.end > collective.begin; });
  return next == spans.end() ? "after backward" : "in " + to_string(next->activity);
}

/// One whose own work takes a twentieth of the time longer than that of the middle rank.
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
  if (lag < slowest.total() / 20) {
    return "No straggler: no rank is behind by 5% of the time. Waiting that is spread evenly comes "
           "from ranks being late in turns.";
  }
  const bool is_loading = slowest.data - usual.data > slowest.compute - usual.compute;
  return fmt::format(
      "The straggler is rank {}: its own work took {:.3f} s longer than rank {}'s, mostly in {}.",
      ranks.back(), lag, middle, is_loading ? "loading data" : "computing");
}

std::string as_sum(const WallTime& time) {
  const double step_ms = time.stepping * 1e3 / static_cast<double>(time.steps);
  return fmt::format("Wall time {:.3f} s = {}{:.3f} in {}{} + {:.3f} validating + {:.3f} saving",
                     time.starting + time.stepping + time.validating + time.saving,
                     time.starting > 0 ? fmt::format("{:.3f} starting + ", time.starting) : "",
                     time.stepping, counted(time.steps, "step"),
                     time.steps > 0 ? fmt::format(" of {:.2f} ms", step_ms) : "", time.validating,
                     time.saving);
}

}  // namespace

std::string explain_collectives(const std::vector<dist::Span>& spans, int64_t print_freq) {
  Section section(fmt::format("The collectives of step {}, on rank 0", spans.front().step));
  section.row(
      fmt::format("{:>3}  {:>9}  {:>9}  {:<14}  {}", "", "at ms", "for ms", "begins", "call"));
  for (int number = 0; const dist::Span& span : spans) {
    if (span.activity != dist::Activity::collective) continue;
    section.row(fmt::format("{:>3}  {:>9.2f}  {:>9.2f}  {:<14}  {}", ++number,
                            (span.begin - spans.front().begin) * 1e3, (span.end - span.begin) * 1e3,
                            moment_in_step(span, spans), span.name));
  }
  section.paragraph(fmt::format(
      "Small ones run between steps too: every {} to log the loss, and a few times a second to ask "
      "whether any rank got a signal.",
      print_freq == 1 ? "step" : counted(print_freq, "step")));
  return section.text();
}

std::string explain_epoch(int64_t epoch, const std::vector<TimeSplit>& by_rank,
                          const WallTime& time, const std::string& link) {
  Section section(fmt::format("Where the time of epoch {} went, in seconds{}", epoch,
                              link.empty() ? "" : ", on a " + link));
  section.row(fmt::format("{:>4}  {:>8}  {:>8}  {:>13}  {:>8}  {:>8}  {:>8}", "rank", "data",
                          "compute", "communication", "waiting", "other", "total"));
  for (int rank = 0; const TimeSplit& split : by_rank) {
    section.row(fmt::format("{:>4}  {:>8.3f}  {:>8.3f}  {:>13.3f}  {:>8.3f}  {:>8.3f}  {:>8.3f}",
                            rank++, split.data, split.compute, split.communication, split.waiting,
                            split.other, split.total()));
  }
  if (by_rank.size() > 1) section.paragraph(straggler_in_words(by_rank));
  section.line(as_sum(time));
  return section.text();
}

std::string explain_run(const WallTime& time) {
  Section section("Where the time of the run went");
  section.line(as_sum(time));
  return section.text();
}

}  // namespace lockstep::train
