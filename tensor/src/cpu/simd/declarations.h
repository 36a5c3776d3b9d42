#pragma once

#include "cpu/simd/kernels.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

FmaLoopKernel fma_loop;
GemmKernel gemm;
TransposeKernel transpose;
WinogradInputKernel winograd_input;
WinogradFiltersKernel winograd_filters;
WinogradOutputKernel winograd_output;
WinogradOutputGradKernel winograd_output_grad;
WinogradFilterGradsKernel winograd_filter_grads;
MaxPoolKernel max_pool;
MomentsKernel moments;
NormalizeKernel normalize;
NormalizeGradSumsKernel normalize_grad_sums;
NormalizeInputGradsKernel normalize_input_grads;

}  // namespace lockstep::cpu::LOCKSTEP_ISA
