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

namespace {

/// A span whose times a GPU may not have reached yet.
struct PendingSpan {
  Span span;
  Moment begin{};
  Moment end{};
};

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
  explicit Recorder(Device device) : device_(device) {}

  size_t depth() const { return stack_.size(); }

  void push(Activity activity, std::string name) {
    if (!step) return;
    const Moment now = end_top();
    stack_.push_back({{activity, std::move(name), *step}});
    begin_top(now);
  }

  void pop_to(size_t depth) {
    if (stack_.size() <= depth) return;
    const Moment now = end_top();
    stack_.resize(depth);
    begin_top(now);
  }

  template <typename Action>
  void wait_during(const std::string& name, const Action& action) {
    const size_t outside = depth();
    push(Activity::wait, "wait for " + name);
    action();
    pop_to(outside);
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
    return now;
  }

  void begin_top(const Moment& now) {
    if (stack_.empty()) return;
    stack_.back().begin = now;
    push_nvtx_range(stack_.back().span.name);
  }

  Device device_;
  std::vector<PendingSpan> stack_;
};

Tracer::Scope::Scope(Tracer& tracer, Activity activity)
    : recorder_(*tracer.recorder_), depth_(recorder_.depth()) {
  recorder_.push(activity, to_string(activity));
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

void Tracer::backward(const Variable& loss) {
  if (!recorder_->step) return loss.backward();
  // This node runs first, so its callback comes before the one in which DDP finishes averaging.
  const Variable marked =
      autograd::record("Tracer", loss.value(), {loss}, {},
                       [this, outside = recorder_->depth()](const autograd::Context& context) {
                         autograd::after_backward([this, outside] { recorder_->pop_to(outside); });
                         return autograd::Gradients{context.grad()};
                       });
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

  Work work;
  const auto launch = [&] { work = group_.start(observed(operation, collective)); };
  const bool goes_by_host = has_tensor && operation.tensor.device() != Device::cpu() &&
                            membership().backend == Backend::gloo;
  goes_by_host ? recorder_->wait_during("the copy to the host", launch) : launch();

  return Work(
      [work, collective, recorder = recorder_, is_recorded = std::make_shared<bool>(false)] {
        if (std::exchange(*is_recorded, true)) return work.wait();
        recorder->wait_during(collective->span.name, [&] { work.wait(); });
        if (collective->end) recorder->done.push_back(std::move(*collective));
      });
}

}  // namespace lockstep::dist
