#pragma once

#include <functional>

#include "lockstep/dist/process_group.h"
#include "lockstep/internal/layer_log.h"

#include "bench/request.h"
#include "bench/result.h"

/// The benchmarks, which each rank runs on a settled request.
namespace lockstep::cli::bench {

/// The trainer's own steps, on made-up data.
Results measure_step(const Request& request, dist::ProcessGroup& group);
/// The loader alone, with a consumer that takes each batch at once.
Results measure_loader(const Request& request, dist::ProcessGroup& group);
/// Averages of float32 tensors, as DDP makes them, for each size.
Results measure_all_reduce(const Request& request, dist::ProcessGroup& group);
/// The most arithmetic that the device does: a loop of multiply-adds, or on a GPU a large matmul.
Results measure_peak(const Request& request, dist::ProcessGroup& group);
/// Each pass of each distinct layer of the network, as far as the filters let it through.
Results measure_ops(const Request& request, dist::ProcessGroup& group);
/// Throws an InputError for a filter that lets nothing through.
void check_filters(const Request& request);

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
  int64_t rows = 1;             ///< Of a linear layer's input: one, or one for each token.
  bool reads_pictures = false;  ///< Then training needs no gradient of its input.
};

/// The layers of those types that the request's network runs, in order. It builds the network to
/// find them, which takes time and memory.
std::vector<Layer> layers_of(const Request& request);

/// Of forward and backward together, for one picture.
int64_t training_flop(const std::vector<Layer>& layers);

struct TimerOptions {
  double seconds = 0;       ///< How long to go on taking samples. There are at least five.
  int64_t least_calls = 1;  ///< In each sample.
};

/// A collective: warms `work` up, and times it. All ranks call it equally often. A sample is the
/// mean of several calls if they are short, and ends when the group's device has finished them.
Timing time_calls(dist::ProcessGroup& group, const std::function<void()>& work,
                  const TimerOptions& options);

}  // namespace lockstep::cli::bench
