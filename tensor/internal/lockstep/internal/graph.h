#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "lockstep/tensor/random.h"
#include "lockstep/tensor/tensor.h"

/// CUDA graphs: record the work of one step, and then replay it for other steps without the host.
namespace lockstep::internal {

/// What a replay needs from the host, as a function of its step's number.
template <typename T>
using OfStep = std::function<T(int64_t step)>;

/// Recorded work. It is one CUDA graph, or several with calls on the host between them.
///
/// It keeps alive each tensor that it uses. Its temporaries have a memory pool of their own.
class Graph {
 public:
  virtual ~Graph() = default;

  /// Records what `work` queues on the GPU from this thread, and runs none of it. Throws if `work`
  /// does what a replay could not, such as waiting for the GPU. Call it once.
  virtual void capture(const std::function<void()>& work) = 0;
  virtual void replay(int64_t step) = 0;

  /// Calls `work`, after the capture with its new tensors in the pool, so that eager steps need no
  /// memory of their own. Returns false if one of them outlives the call: a replay would then
  /// overwrite it.
  [[nodiscard]] virtual bool lend_memory_to(const std::function<void()>& work) = 0;

  /// All that a replay changes outside the pool, as bytes.
  virtual std::vector<Tensor> outputs() const = 0;
};

std::unique_ptr<Graph> make_graph(Device gpu);

/// A recording that is under way, as the code inside it sees it.
class Capture {
 public:
  /// This thread's, or null.
  static Capture* current() { return active; }

  /// An int64 scalar on the GPU, which each replay sets before it begins.
  virtual Tensor argument(OfStep<uint64_t> value) = 0;
  /// The same, as float32.
  virtual Tensor float_argument(OfStep<float> value) = 0;

  /// Each replay makes this call once it has launched the work up to the next split.
  virtual void call_at_split(std::function<void()> call) = 0;
  /// Ends a CUDA graph, so that later work is launched after those calls.
  virtual void split() = 0;
  /// Whether any work has been recorded since the last split.
  virtual bool has_work() const = 0;

  virtual void note_use(const std::shared_ptr<Storage>& storage, bool is_write) = 0;

  /// For the key of each generator that comes from fork_for_step(): its key in other steps.
  std::map<uint64_t, OfStep<uint64_t>> generator_keys;

 protected:
  ~Capture() = default;

  static inline thread_local Capture* active = nullptr;
};

/// parent.fork(step). In a capture, only this and its forks may be drawn from, and only by rand()
/// and randn() on the GPU. Each replay then gets the numbers of its own step.
Rng fork_for_step(const Rng& parent, int64_t step);

}  // namespace lockstep::internal
