#include <utility>

#include <fmt/ranges.h>

#include "explain/bottleneck.h"
#include "explain/explanations.h"
#include "logging/run_folder.h"
#include "loop/device.h"
#include "loop/own_callbacks.h"
#include "text/format.h"

namespace lockstep::train {
namespace {

class Profiler final : public Callback {
 public:
  Profiler(Console& console, const RunFolder& folder, dist::Tracer& tracer,
           dist::ProcessGroup& real_group, const dist::DistributedDataParallel& ddp,
           const LossMeter& meter, std::chrono::steady_clock::time_point started,
           EpochProfile& profile)
      : console_(console),
        folder_(folder),
        tracer_(tracer),
        real_group_(real_group),
        ddp_(ddp),
        meter_(meter),
        profile_(profile),
        counted_until_(started) {}

  void on_start(Context& run) override {
    const Options& options = run.options();
    is_tracing_ = options.trace;
    if (!options.explain) return;
    if (!options.evaluate && tracer_.size() > 1) link_speed_ = measure_link(tracer_);
    const std::vector<std::string> virtual_ranks = dist::all_gather_strings(
        tracer_, fmt::format("{}", fmt::join(ddp_.own_virtual_ranks(), " ")));
    if (tracer_.rank() != 0) return;
    if (!options.evaluate)
      console_.print_apart(
          explain_samples(sharding_of(run), run.plan().virtual_ranks, virtual_ranks));
    if (const auto& set = run.data().validation)
      console_.print_apart(explain_validation(set->size(), options.val_batch_size, tracer_.size()));
    if (!options.evaluate)
      console_.print_apart(explain_buckets(ddp_.buckets(), options, tracer_.size()));
  }

  void on_epoch_start(Context& run) override {
    if (in_run_.steps == 0) count_time(&WallTime::starting);
    epoch_ = run.epochs_done() + 1;
    in_epoch_ = {};
  }

  void on_step_start(Context& run) override {
    if (run.options().explain || is_tracing_) tracer_.begin_step(run.steps_done() + 1);
  }

  void on_step_end(Context& run) override {
    constexpr int64_t steps_between_takes = 50;  // Taking spans waits for a GPU.
    ++in_epoch_.steps;
    ++in_run_.steps;
    const bool ends_trace = is_tracing_ && in_run_.steps == run.options().trace_steps;
    if (in_run_.steps % steps_between_takes == 1 || ends_trace) take_spans(run.options());
    if (ends_trace) write_trace(run);
  }

  void on_steps_end(Context& run) override {
    take_spans(run.options());
    count_time(&WallTime::stepping);
    if (!run.options().explain) return;
    profile_ = {splitter_.finish(tracer_, in_epoch_.stepping)};
    if (tracer_.size() == 1 || in_epoch_.steps == 0) return;
    const LinkUse link = use_of_link(run);
    profile_.bytes_sent_per_step = link.bytes;
    profile_.link_advice = advice_on_link(link, run.options());
  }

  void on_validation_end(Context& /*run*/, const Scores& /*scores*/) override {
    count_time(&WallTime::validating);
  }

  void on_epoch_end(Context& run, const Log& /*log*/,
                    const std::optional<Scores>& /*scores*/) override {
    explain_time_of_epoch(run);
  }

  void on_interrupt(Context& run) override { explain_time_of_epoch(run); }

  void on_end(Context& run, const Result& /*result*/) override {
    if (in_run_.steps == 0) {
      if (is_tracing_) run.print("note: there was no step for --trace to record");
      return;
    }
    if (is_tracing_) write_trace(run);
    count_time(&WallTime::saving);
    if (run.options().explain) console_.print_apart(explain_run(in_run_));
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Adds the seconds since the last call to that part of the epoch and of the run.
  void count_time(double WallTime::* part) {
    const Clock::time_point start = std::exchange(counted_until_, Clock::now());
    const double seconds = std::chrono::duration<double>(counted_until_ - start).count();
    in_epoch_.*part += seconds;
    in_run_.*part += seconds;
  }

  LinkUse use_of_link(Context& run) {
    const auto steps = static_cast<double>(in_epoch_.steps);
    return {
        .step_seconds = in_epoch_.stepping / steps,
        .bytes = meter_.epoch_log().bytes_sent_per_step,
        .collectives = static_cast<double>(splitter_.take_collective_count()) / steps,
        .exposed_seconds = profile_.time_by_rank.front().communication / steps,
        .speed = link_speed_,
        .is_shared_memory = tracer_.membership().shares_memory && !simulated_link(run.options()),
        .has_own_hook = run.task().comm_hook != nullptr};
  }

  void explain_time_of_epoch(Context& run) {
    count_time(&WallTime::saving);
    if (!run.options().explain || in_epoch_.steps == 0) return;
    console_.print_apart(
        explain_epoch(epoch_, profile_, in_epoch_, describe_link(run.options(), tracer_.size())));
  }

  void take_spans(const Options& options) {
    const std::vector<dist::Span> spans = tracer_.take_spans();
    if (is_tracing_) trace_.insert(trace_.end(), spans.begin(), spans.end());
    if (!options.explain || spans.empty()) return;
    splitter_.add(spans);
    if (in_run_.steps == 1 && tracer_.size() > 1)
      console_.print_apart(explain_collectives(spans, options.print_freq));
  }

  /// The clocks are compared past the slow link, whose latency would blur them.
  void write_trace(Context& run) {
    is_tracing_ = false;
    dist::Trace trace = dist::gather_trace(real_group_, std::exchange(trace_, {}));
    trace.remark = describe_link(run.options(), tracer_.size());
    run.on_rank_zero([&] { folder_.write(trace_name, dist::to_chrome_trace(trace)); });
    run.print(fmt::format("the timeline of {} is in {}/{}; open it at https://ui.perfetto.dev",
                          counted(in_run_.steps, "step"), run.options().save_dir, trace_name));
  }

  Console& console_;
  const RunFolder& folder_;
  dist::Tracer& tracer_;
  dist::ProcessGroup& real_group_;
  const dist::DistributedDataParallel& ddp_;
  const LossMeter& meter_;
  EpochProfile& profile_;
  Clock::time_point counted_until_;
  bool is_tracing_ = false;
  std::vector<dist::Span> trace_;
  TimeSplitter splitter_;
  LinkSpeed link_speed_;
  int64_t epoch_ = 0;
  WallTime in_epoch_;
  WallTime in_run_;
};

}  // namespace

std::shared_ptr<Callback> profiler(Console& console, const RunFolder& folder, dist::Tracer& tracer,
                                   dist::ProcessGroup& real_group,
                                   const dist::DistributedDataParallel& ddp, const LossMeter& meter,
                                   std::chrono::steady_clock::time_point started,
                                   EpochProfile& profile) {
  return std::make_shared<Profiler>(console, folder, tracer, real_group, ddp, meter, started,
                                    profile);
}

}  // namespace lockstep::train
