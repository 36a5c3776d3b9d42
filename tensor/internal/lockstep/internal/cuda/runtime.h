#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <cuda_runtime_api.h>

#include "lockstep/internal/layout.h"
#include "lockstep/internal/timing.h"

/// Streams and events. Every operation on a GPU's tensors goes to that GPU's one compute stream,
/// so freed memory can be used again at once. Another stream may touch a tensor only after waiting
/// for the compute stream, which must wait for it in turn before the tensor is read or freed.
namespace lockstep::cuda {

/// Throws an Error that says what failed while doing `action`.
void check(cudaError_t status, std::string_view action);

class Event;

class Stream {
 public:
  enum class Priority { normal, high };

  /// While one lives, what this thread queues on `from` goes to `to`.
  struct Diversion {
    Diversion(const Stream& from, const Stream& to);
    Diversion(const Diversion&) = delete;
    Diversion& operator=(const Diversion&) = delete;
    ~Diversion();

    const Stream& source;
    const Stream& target;
    bool is_used = false;
  };

  explicit Stream(Device device, Priority priority = Priority::normal);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  Device device() const { return device_; }
  /// Makes the stream's GPU this thread's current one, as any call that takes the handle needs.
  cudaStream_t use() const;

  /// Work queued from now on waits for the event's latest record. The host does not.
  void wait_for(const Event& event) const;
  /// The same, for all that is queued on `other` so far.
  void wait_for(const Stream& other) const;
  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) const;

 private:
  Device device_;
  cudaStream_t handle_ = nullptr;
};

/// A point in a stream. One that was never recorded counts as reached.
class Event {
 public:
  enum class Timing { off, on };

  explicit Event(Device device, Timing timing = Timing::off);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void record(const Stream& stream);
  /// During a capture: each launch of the graph records it at this point, for streams outside.
  void record_in_graph(const Stream& stream);
  bool is_reached() const;
  /// Blocks the host.
  void wait() const;
  float milliseconds_since(const Event& start) const;

 private:
  friend class Stream;

  Device device_;
  cudaEvent_t handle_ = nullptr;
};

const Stream& compute_stream(Device gpu);

/// When the stream will have done the work that is queued so far.
internal::Moment moment_on(const Stream& stream);

/// For work that was broken off. While the result lives, whoever waits for the GPU gets an Error
/// with this cause, and not numbers that were computed from garbage.
[[nodiscard]] std::shared_ptr<const std::string> spoil_results(Device gpu, std::string cause);

/// A tensor's first element on any device. Null for an undefined tensor.
template <typename T = std::byte>
const T* address_of(const Tensor& tensor) {
  return tensor.defined() ? reinterpret_cast<const T*>(internal::TensorAccess::bytes(tensor))
                          : nullptr;
}

template <typename T = std::byte>
T* mutable_address_of(Tensor& tensor) {
  return tensor.defined() ? reinterpret_cast<T*>(internal::TensorAccess::mutable_bytes(tensor))
                          : nullptr;
}

}  // namespace lockstep::cuda
