#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/internal/layer_log.h"

#include "bench/request.h"

namespace lockstep::cli::bench {

/// The shapes of one layer, for one square picture.
struct Layer {
  using Type = internal::LayerCall::Type;

  friend bool operator==(const Layer&, const Layer&) = default;

  int64_t out_side() const;
  /// Of one pass, by the direct method, with a multiply-add as two. Zero unless it is a product.
  int64_t flop() const;

  Type type;
  int64_t in;
  int64_t out;
  int64_t side = 1;    ///< Of the input.
  int64_t kernel = 1;  ///< Average pooling is adaptive: there, this is the side of the output.
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool reads_pictures = false;  ///< Then training needs no gradient of its input.
};

/// The layers of those types that the request's network runs, in order. It builds the network to
/// find them, which takes time and memory.
std::vector<Layer> layers_of(const Request& request);

/// Of forward and backward together, for one picture.
int64_t training_flop(const std::vector<Layer>& layers);

}  // namespace lockstep::cli::bench
