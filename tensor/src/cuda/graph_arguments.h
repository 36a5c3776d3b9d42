#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lockstep/internal/graph.h"

#include "cuda/cuda_backend.h"

namespace lockstep::cuda {

/// The numbers that change from replay to replay, such as the learning rate. A kernel's own
/// arguments are frozen at capture, so these travel in one copy before the graph.
class GraphArguments {
 public:
  explicit GraphArguments(CudaBackend& backend);
  GraphArguments(const GraphArguments&) = delete;
  GraphArguments& operator=(const GraphArguments&) = delete;
  ~GraphArguments();

  /// Returns where it will be. Call it only before the first upload.
  Tensor add(internal::OfStep<uint64_t> value);
  void upload(int64_t step);

 private:
  static constexpr int64_t capacity = 16384;
  /// The host runs ahead of the GPU, so each upload has its own slot in a ring of pinned memory.
  static constexpr int64_t slots_per_half = 64;

  CudaBackend& backend_;
  std::vector<internal::OfStep<uint64_t>> values_;
  Tensor on_gpu_;
  uint64_t* ring_ = nullptr;
  std::array<Event, 2> half_copied_;
  int64_t uploads_ = 0;
};

}  // namespace lockstep::cuda
