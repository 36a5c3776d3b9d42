#pragma once

#include <vector>

#include "lockstep/tensor/image_ops.h"

namespace lockstep::internal {

/// A call of one of the differentiable functions in which a network spends its time.
struct LayerCall {
  enum class Type { conv, linear, batch_norm, max_pool, adaptive_avg_pool };

  Type type;
  Shape input;
  bool input_requires_grad;
  int64_t out_channels;
  Size2d kernel = 1;        ///< Of adaptive pooling, the size of the output.
  Conv2dOptions options{};  ///< Pooling has a stride and a padding too.
};

/// While it is set, this thread's calls are added to it.
inline thread_local std::vector<LayerCall>* layer_log = nullptr;

inline void log_layer(const LayerCall& call) {
  if (layer_log) layer_log->push_back(call);
}

}  // namespace lockstep::internal
