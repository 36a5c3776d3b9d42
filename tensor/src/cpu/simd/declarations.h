#pragma once

#include "cpu/simd/kernels.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

FmaLoopKernel fma_loop;
GemmKernel gemm;
SparseProductKernel sparse_product;
TransposeKernel transpose;
PadRowsKernel pad_rows;
CopyBandKernel copy_band;
AddRowsKernel add_rows;
extern const WinogradForms winograd;
MaxPoolKernel max_pool;
MomentsKernel moments;
NormalizeKernel normalize;
NormalizeGradSumsKernel normalize_grad_sums;
NormalizeInputGradsKernel normalize_input_grads;
LayerNormKernel layer_norm;
LayerNormBackwardKernel layer_norm_backward;
extern const PointwiseKernels pointwise;
extern const AttentionKernels attention;
extern const strassen::Kernels strassen_steps;

}  // namespace lockstep::cpu::LOCKSTEP_ISA
