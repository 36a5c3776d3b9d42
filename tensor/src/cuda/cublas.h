#pragma once

#include <cublas_v2.h>

#include "lockstep/internal/cuda/library.h"

#define LOCKSTEP_QUOTE(text) #text
#define LOCKSTEP_QUOTE_VALUE(macro) LOCKSTEP_QUOTE(macro)

namespace lockstep::cuda {

/// Every function of cuBLAS that Lockstep calls.
struct Cublas {
  static Symbol find(const char* name) {
    return {"libcublas.so." LOCKSTEP_QUOTE_VALUE(CUBLAS_VER_MAJOR), name};
  }

  // The header overloads these two for C++, so a cast picks the library's own.
  using BatchedGemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                     int, const void*, const void*, cudaDataType, int, long long,
                                     const void*, cudaDataType, int, long long, const void*, void*,
                                     cudaDataType, int, long long, int, cublasComputeType_t,
                                     cublasGemmAlgo_t);
  using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);

  decltype(&cublasGetProperty) get_property = find("cublasGetProperty");
  decltype(&cublasGetStatusString) get_status_string = find("cublasGetStatusString");
  decltype(&cublasCreate_v2) create = find("cublasCreate_v2");
  decltype(&cublasSetStream_v2) set_stream = find("cublasSetStream_v2");
  decltype(&cublasSetWorkspace_v2) set_workspace = find("cublasSetWorkspace_v2");
  decltype(&cublasSetMathMode) set_math_mode = find("cublasSetMathMode");
  decltype(static_cast<Gemm*>(&cublasGemmEx)) gemm = find("cublasGemmEx");
  decltype(static_cast<BatchedGemm*>(&cublasGemmStridedBatchedEx)) batched_gemm =
      find("cublasGemmStridedBatchedEx");
};

inline const Cublas& cublas() {
  static const Cublas functions;
  return functions;
}

}  // namespace lockstep::cuda
