#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/autograd/variable.h"
#include "lockstep/dist/process_group.h"

namespace lockstep::dist {

enum class Activity {
  data,
  forward,
  backward,
  optimizer,
  wait,        ///< The rank stands still until a collective or a message is done.
  collective,  ///< One is under way. It runs beside the others, which never overlap each other.
};

std::string to_string(Activity activity);

struct Span {
  Activity activity = Activity::data;
  std::string name{};
  int64_t step = 0;
  double begin = 0;  ///< In seconds.
  double end = 0;
  int64_t bytes = 0;  ///< Of a collective's tensor.
};

/// Records what a rank does and when. Use it in place of the group, so that it sees the
/// collectives. Outside a step it only passes calls on.
///
///     tracer.begin_step(step);
///     const Variable loss = tracer.run(Activity::forward, [&] { return loss_of(ddp(images)); });
///     tracer.backward(loss);
///     tracer.run(Activity::optimizer, [&] { sgd.step(); });
///     tracer.end_step();
///
/// On a GPU the times are those of CUDA events, and each span is an NVTX range too.
class Tracer final : public ProcessGroup {
 public:
  /// `group` must outlive this object.
  explicit Tracer(ProcessGroup& group);
  ~Tracer() override;

  void begin_step(int64_t number);
  void end_step();
  bool is_in_step() const;

  /// Calls `action`, and records its time without the waits in it.
  template <typename Action>
  decltype(auto) run(Activity activity, Action&& action) {
    const Scope scope(*recorder_, activity, to_string(activity));
    return std::forward<Action>(action)();
  }

  /// Calls loss.backward(). Its span ends with the last gradient, before the averaging is awaited.
  void backward(const Variable& loss);

  /// The spans since the last call, by their beginning, on this machine's steady clock. A
  /// collective is among them once it has been waited for. On a GPU, this waits for the work.
  std::vector<Span> take_spans();

  Work start(const Operation& operation) override;

 private:
  class Recorder;

  class Scope {
   public:
    Scope(Recorder& recorder, Activity activity, std::string name);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Recorder& recorder_;
    size_t depth_;
  };

  ProcessGroup& group_;
  std::shared_ptr<Recorder> recorder_;
};

struct Trace {
  /// On one clock, which starts with the first of them.
  std::vector<std::vector<Span>> spans_by_rank{};
  std::string remark{};  ///< What a viewer should know, such as that the link was simulated.
};

/// A collective that gives rank 0 the trace, and the others an empty one. It sends the spans and
/// compares the clocks by messages, so no other message may be under way.
Trace gather_trace(ProcessGroup& group, std::vector<Span> spans);

/// JSON in Chrome's trace format, which Perfetto opens. A rank is a process with two tracks.
std::string to_chrome_trace(const Trace& trace);

}  // namespace lockstep::dist
