#include <algorithm>

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

namespace lockstep::cpu {

void CpuBackend::layer_norm(internal::LayerNormalized& out,
                            const internal::LayerNormForward& pass) {
  const Tensor input = widened(pass.input);
  compute_as(DType::float32, out.values, [&](Tensor& result) {
    const LayerNormRows job{.out = result.mutable_data<float>(),
                            .moments = out.moments.mutable_data<float>(),
                            .input = input.data<float>(),
                            .weight = pass.weight.data<float>(),
                            .bias = pass.bias.data<float>(),
                            .width = input.size(1),
                            .epsilon = static_cast<float>(pass.epsilon)};
    parallel_for(Pieces(input.size(0), elements_per_task / job.width),
                 [&](Range rows) { kernels().layer_norm(job, rows); });
  });
}

void CpuBackend::layer_norm_backward(internal::LayerNormGrads& out,
                                     const internal::LayerNormBackward& pass) {
  const Tensor input = widened(pass.input);
  const Tensor grad = widened(pass.grad);
  // These pieces cut the sums for the weight and the bias. Changing them changes bits.
  const Pieces pieces = even_pieces(input.size(0), std::max<int64_t>(32768 / input.size(1), 8));
  const PartialSums sums(out.weight_and_bias, pieces.count());
  compute_as(DType::float32, out.input, [&](Tensor& result) {
    const LayerNormGradRows job{.input_grad = result.mutable_data<float>(),
                                .grad = grad.data<float>(),
                                .input = input.data<float>(),
                                .weight = pass.weight.data<float>(),
                                .moments = pass.moments.data<float>(),
                                .width = input.size(1)};
    parallel_for(pieces.count(), [&](int64_t piece) {
      kernels().layer_norm_backward(sums[piece], job, pieces[piece]);
    });
  });
  sums.add_up();
}

}  // namespace lockstep::cpu
