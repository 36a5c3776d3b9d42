#include "train/observer.h"

#include <utility>

#include <fmt/ranges.h>

#include "train/explain/plan_text.h"

namespace lockstep::train {
namespace {

/// Taking spans waits for a GPU, so it is done seldom.
constexpr int64_t steps_between_takes = 50;

}  // namespace

Observer::Observer(Rank& rank)
    : rank_(rank), is_tracing_(rank.config.trace), charged_until_(rank.started) {}

void Observer::explain_plan(const Details& details, const std::vector<int>& own_virtual_ranks) {
  if (!rank_.config.explain) return;
  const int ranks = rank_.group->size();
  const std::vector<std::string> parts =
      dist::all_gather_strings(*rank_.group, fmt::format("{}", fmt::join(own_virtual_ranks, " ")));
  if (details.sharding) rank_.console.say_apart(explain_samples(*details.sharding, parts));
  if (rank_.datasets.validation) {
    rank_.console.say_apart(
        explain_validation(rank_.datasets.validation->size(), rank_.config.val_batch_size, ranks));
  }
  if (!details.buckets.empty())
    rank_.console.say_apart(explain_buckets(details.buckets, rank_.config, ranks));
}

void Observer::begin_epoch(int64_t number) {
  if (in_run_.steps == 0) charge(&WallTime::starting);
  epoch_ = number;
  in_epoch_ = {};
}

void Observer::begin_step(int64_t number) const {
  if (rank_.config.explain || is_tracing_) rank_.group->begin_step(number);
}

void Observer::end_step() {
  rank_.group->end_step();
  ++in_epoch_.steps;
  ++in_run_.steps;
  const bool ends_window = is_tracing_ && in_run_.steps == rank_.config.trace_steps;
  if (in_run_.steps % steps_between_takes == 1 || ends_window) take_spans();
  if (ends_window) write_trace();
}

void Observer::end_steps() {
  take_spans();
  charge(&WallTime::stepping);
  if (rank_.config.explain) time_by_rank_ = splitter_.finish(*rank_.group, in_epoch_.stepping);
}

void Observer::end_validation() {
  charge(rank_.datasets.validation ? &WallTime::validating : &WallTime::saving);
}

void Observer::end_saving() {
  charge(&WallTime::saving);
  if (!rank_.config.explain || in_epoch_.steps == 0) return;
  rank_.console.say_apart(explain_epoch(epoch_, time_by_rank_, in_epoch_, rank_.link_label()));
}

void Observer::end_run() {
  if (in_run_.steps == 0) {
    if (is_tracing_) rank_.console.say("note: there was no step for --trace to record");
    return;
  }
  if (is_tracing_) write_trace();
  charge(&WallTime::saving);
  if (rank_.config.explain) rank_.console.say_apart(explain_run(in_run_));
}

void Observer::charge(double WallTime::* part) {
  const Clock::time_point start = std::exchange(charged_until_, Clock::now());
  const double seconds = std::chrono::duration<double>(charged_until_ - start).count();
  in_epoch_.*part += seconds;
  in_run_.*part += seconds;
}

void Observer::take_spans() {
  const std::vector<dist::Span> spans = rank_.group->take_spans();
  if (is_tracing_) trace_.insert(trace_.end(), spans.begin(), spans.end());
  if (!rank_.config.explain || spans.empty()) return;
  splitter_.add(spans);
  if (in_run_.steps == 1 && rank_.group->size() > 1)
    rank_.console.say_apart(explain_collectives(spans, rank_.config.print_freq));
}

/// The clocks are compared past the slow link, whose latency would blur them.
void Observer::write_trace() {
  is_tracing_ = false;
  dist::Trace trace = dist::gather_trace(*rank_.real_group, std::exchange(trace_, {}));
  trace.remark = rank_.link_label();
  rank_.with_folder(
      [&](RunFolder& folder) { folder.write(trace_name, dist::to_chrome_trace(trace)); });
  rank_.console.say(
      fmt::format("the timeline of {} is in {}/{}; open it at https://ui.perfetto.dev",
                  counted(in_run_.steps, "step"), rank_.config.save_dir, trace_name));
}

}  // namespace lockstep::train
