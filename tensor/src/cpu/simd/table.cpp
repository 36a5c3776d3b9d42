#include "cpu/simd/declarations.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

constinit const Kernels table = {
    .fma_loop = fma_loop,
    .gemm = gemm,
    .transpose = transpose,
    .winograd_input = winograd_input,
    .winograd_filters = winograd_filters,
    .winograd_output = winograd_output,
    .winograd_output_grad = winograd_output_grad,
    .winograd_filter_grads = winograd_filter_grads,
    .max_pool = max_pool,
    .moments = moments,
    .normalize = normalize,
    .normalize_grad_sums = normalize_grad_sums,
    .normalize_input_grads = normalize_input_grads,
};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
