#include "cpu/simd/declarations.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

constinit const Kernels table = {
    .fma_loop = fma_loop,
    .gemm = gemm,
    .sparse_product = sparse_product,
    .transpose = transpose,
    .pad_rows = pad_rows,
    .copy_band = copy_band,
    .add_rows = add_rows,
    .winograd = &winograd,
    .max_pool = max_pool,
    .moments = moments,
    .normalize = normalize,
    .normalize_grad_sums = normalize_grad_sums,
    .normalize_input_grads = normalize_input_grads,
    .layer_norm = layer_norm,
    .layer_norm_backward = layer_norm_backward,
    .pointwise = &pointwise,
    .attention = &attention,
    .strassen_steps = &strassen_steps,
};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
