#include "train/observer.h"

#include <utility>

#include <fmt/format.h>

#include "train/simulated_link.h"

namespace lockstep::train {
namespace {

/// Taking spans waits for a GPU, so it is done seldom.
constexpr int64_t steps_between_takes = 50;

}  // namespace

Observer::Observer(Rank& rank) : rank_(rank), is_tracing_(rank.config.trace) {}

void Observer::explain_plan(const Details& details) {
  if (!rank_.config.explain) return;
  const int ranks = rank_.group->size();
  if (details.sharding) rank_.console.say(explain_samples(*details.sharding, ranks));
  if (rank_.datasets.validation) {
    rank_.console.say(
        explain_validation(rank_.datasets.validation->size(), rank_.config.val_batch_size, ranks));
  }
  if (!details.buckets.empty())
    rank_.console.say(explain_buckets(details.buckets, rank_.config, ranks));
  if (ranks == 1 || details.buckets.empty()) rank_.console.say("");
}

void Observer::begin_epoch(int64_t number) {
  epoch_ = {.epoch = number};
  lap();
}

void Observer::begin_step(int64_t number) {
  if (rank_.config.explain || is_tracing_) rank_.group->begin_step(number);
}

void Observer::end_step() {
  rank_.group->end_step();
  ++epoch_.steps;
  ++steps_seen_;
  const bool ends_window = is_tracing_ && steps_seen_ == rank_.config.trace_steps;
  if (steps_seen_ % steps_between_takes == 1 || ends_window) take_spans();
  if (ends_window) write_trace();
}

void Observer::end_steps() {
  take_spans();
  if (rank_.config.explain) epoch_.by_rank = splitter_.finish(*rank_.group, lap());
}

void Observer::end_validation() {
  epoch_.validation = lap();
}

void Observer::end_saving() {
  if (!rank_.config.explain) return;
  epoch_.saving = lap();
  rank_.console.say(explain_time(epoch_, describe_link(rank_.config, rank_.group->size())) + "\n");
}

void Observer::end_run() {
  if (!is_tracing_) return;
  if (steps_seen_ > 0) return write_trace();
  rank_.console.say("note: there was no step for --trace to record");
}

double Observer::lap() {
  const Clock::time_point start = std::exchange(lap_start_, Clock::now());
  return std::chrono::duration<double>(lap_start_ - start).count();
}

void Observer::take_spans() {
  const std::vector<dist::Span> spans = rank_.group->take_spans();
  if (is_tracing_) trace_.insert(trace_.end(), spans.begin(), spans.end());
  if (!rank_.config.explain || spans.empty()) return;
  splitter_.add(spans);
  if (steps_seen_ == 1 && rank_.group->size() > 1)
    rank_.console.say(explain_collectives(spans, rank_.config.print_freq) + "\n");
}

/// The clocks are compared past the slow link, whose latency would blur them.
void Observer::write_trace() {
  is_tracing_ = false;
  const dist::Trace trace = dist::gather_trace(*rank_.real_group, std::exchange(trace_, {}));
  rank_.with_folder([&](RunFolder& folder) {
    folder.write(trace_name,
                 dist::to_chrome_trace(trace, describe_link(rank_.config, rank_.group->size())));
  });
  rank_.console.say(
      fmt::format("the timeline of {} is in {}/{}; open it at https://ui.perfetto.dev",
                  counted(steps_seen_, "step"), rank_.config.save_dir, trace_name));
}

}  // namespace lockstep::train
