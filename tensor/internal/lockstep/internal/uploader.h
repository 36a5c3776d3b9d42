#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "lockstep/tensor/tensor.h"

namespace lockstep::internal {

/// Takes tensors to a GPU while it computes, through pinned memory and a stream of its own.
class Uploader {
 public:
  /// Gives the tensors on the GPU. The host does not wait: the work that it queues next does.
  /// The uploader must outlive it.
  using Arrival = std::function<std::vector<Tensor>()>;

  virtual ~Uploader() = default;

  /// Sends dense CPU tensors on their way. Any thread may call it, and waits only if the GPU is so
  /// far behind that every slot is taken.
  virtual Arrival send(const std::vector<Tensor>& tensors) = 0;
};

/// `slots` is how many sendings can be under way without a new allocation.
std::unique_ptr<Uploader> make_uploader(Device gpu, int slots);

}  // namespace lockstep::internal
