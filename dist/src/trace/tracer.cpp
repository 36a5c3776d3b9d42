#include <algorithm>
#include <optional>
#include <utility>

#include "lockstep/autograd/function.h"
#include "lockstep/dist/trace.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/timing.h"

namespace lockstep::dist {

using lockstep::internal::pop_nvtx_range;
using lockstep::internal::push_nvtx_range;

/// A span whose times a GPU may not have reached yet.
struct PendingSpan {
  Span span;
  Moment begin{};
  Moment end{};
};

namespace {

double seconds_of(const Moment& moment) {
  return std::chrono::duration<double>(moment().time_since_epoch()).count();
}

/// Has the group note in `collective` when it runs the operation.
Operation observed(Operation operation, const std::shared_ptr<PendingSpan>& collective) {
  operation.on_begin = [collective, outer = operation.on_begin](const Moment& now) {
    collective->begin = now;
    push_nvtx_range(collective->span.name);
    if (outer) outer(now);
  };
  operation.on_end = [collective, outer = operation.on_end](const Moment& now) {
    if (outer) outer(now);
    pop_nvtx_range();
    collective->end = now;
  };
  return operation;
}

}  // namespace

/// A stack of activities, of which only the top one runs. So a wait cuts the span around it in two.
class Tracer::Recorder {
 public:
  /// Lives for as long as a backward pass, its averaging included.
  class Pass {
   public:
    explicit Pass(Recorder& recorder) : recorder_(recorder) {
      recorder.outside_pass_ = recorder.depth();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() { recorder_.outside_pass_.reset(); }

   private:
    Recorder& recorder_;
  };

  explicit Recorder(Device device) : device_(device) {}

  size_t depth() const { return stack_.size(); }

  void push(Activity activity, std::string name) {
    if (!step) return;
    Span span{activity, std::move(name), *step};
    const Moment now = end_top();
    // Between the last gradient and the end of the pass, starting a collective is part of its wait.
    const bool follows_on = outside_pass_ && stack_.empty() && activity == Activity::wait;
    stack_.push_back({std::move(span)});
    begin_top(follows_on ? latest_end_ : now);
  }

  void pop_to(size_t depth) {
    if (stack_.size() <= depth) return;
    const Moment now = end_top();
    stack_.resize(depth);
    begin_top(now);
  }

  void end_computing() {
    if (outside_pass_) pop_to(*outside_pass_);
  }

  std::optional<int64_t> step;
  std::vector<PendingSpan> done;

 private:
  Moment end_top() {
    Moment now = device_ == Device::cpu() ? lockstep::internal::moment_on_host()
                                          : lockstep::internal::moment_on_gpu(device_);
    if (stack_.empty()) return now;
    done.push_back({stack_.back().span, stack_.back().begin, now});
    pop_nvtx_range();
    return latest_end_ = now;
  }

  void begin_top(const Moment& now) {
    if (stack_.empty()) return;
    stack_.back().begin = now;
    push_nvtx_range(stack_.back().span.name);
  }

  Device device_;
  std::vector<PendingSpan> stack_;
  Moment latest_end_;
  std::optional<size_t> outside_pass_;  ///< During a pass, the depth at which it began.
};

Tracer::Scope::Scope(Recorder& recorder, Activity activity, std::string name)
    : recorder_(recorder), depth_(recorder.depth()) {
  recorder.push(activity, std::move(name));
}

Tracer::Scope::~Scope() {
  try {
    recorder_.pop_to(depth_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the GPU has failed, and will say so.
  }
}

Tracer::Tracer(ProcessGroup& group)
    : ProcessGroup(group.membership()),
      group_(group),
      recorder_(std::make_shared<Recorder>(group.device())) {}

Tracer::~Tracer() = default;

void Tracer::begin_step(int64_t number) {
  recorder_->step = number;
}

void Tracer::end_step() {
  recorder_->step.reset();
}

bool Tracer::is_in_step() const {
  return recorder_->step.has_value();
}

void Tracer::backward(const Variable& loss) {
  if (!recorder_->step) return loss.backward();
  Recorder& recorder = *recorder_;
  // This node runs first, so its callback comes before the one in which DDP finishes averaging.
  const Variable marked =
      autograd::record("Tracer", loss.value(), {loss}, {}, [&](const autograd::Context& context) {
        autograd::after_backward([&] { recorder.end_computing(); });
        return autograd::Gradients{context.grad()};
      });
  const Recorder::Pass pass(recorder);
  run(Activity::backward, [&] { marked.backward(); });
}

std::vector<Span> Tracer::take_spans() {
  std::vector<Span> spans;
  double busy_until = 0;
  double sending_until = 0;
  for (auto& [span, begin, end] : std::exchange(recorder_->done, {})) {
    span.begin = seconds_of(begin);
    span.end = seconds_of(end);
    spans.push_back(std::move(span));
  }
  std::ranges::sort(spans, {}, [](const Span& span) { return std::pair(span.begin, span.end); });
  // A GPU's times are good to a few microseconds only, and a viewer drops spans that overlap.
  for (Span& span : spans) {
    double& track_end = span.activity == Activity::collective ? sending_until : busy_until;
    span.begin = std::max(span.begin, track_end);
    span.end = track_end = std::max(span.end, span.begin);
  }
  return spans;
}

Work Tracer::start(const Operation& operation) {
  const std::optional<int64_t> step = recorder_->step;
  if (!step || size() == 1) return group_.start(operation);

  const std::string name =
      (operation.label.empty() ? "" : operation.label + ": ") + to_string(operation);
  const bool has_tensor = operation.tensor.defined();
  const auto collective = std::make_shared<PendingSpan>(
      PendingSpan{{.activity = Activity::collective,
                   .name = name,
                   .step = *step,
                   .bytes = has_tensor ? static_cast<int64_t>(operation.tensor.nbytes()) : 0}});

  // The last bucket leaves from the last gradient's hook, when there is nothing left to hide it.
  if (autograd::internal::is_pass_exhausted()) recorder_->end_computing();
  std::optional<Scope> staging;
  if (has_tensor && operation.tensor.device() != Device::cpu() &&
      membership().backend == Backend::gloo) {
    staging.emplace(*recorder_, Activity::wait, "wait for the copy to the host");
  }
  return Work([work = group_.start(observed(operation, collective)), collective,
               recorder = recorder_, is_recorded = std::make_shared<bool>(false)] {
    if (std::exchange(*is_recorded, true)) return work.wait();
    const Scope waiting(*recorder, Activity::wait, "wait for " + collective->span.name);
    work.wait();
    if (collective->end) recorder->done.push_back(std::move(*collective));
  });
}

}  // namespace lockstep::dist
