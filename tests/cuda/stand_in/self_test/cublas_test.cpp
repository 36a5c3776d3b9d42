#include <cublas_v2.h>
#include <gtest/gtest.h>

#include "helpers.h"

#define CUBLAS(name) FUNCTION_OF(cublas_soname.c_str(), name)

namespace lockstep::stand_in {
namespace {

const std::string cublas_soname = "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR);

// cublasGemmEx is overloaded, so decltype cannot give its type.
using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                  int, const void*, const void*, cudaDataType, int, const void*,
                                  cudaDataType, int, const void*, void*, cudaDataType, int,
                                  cublasComputeType_t, cublasGemmAlgo_t);

GemmEx gemm_ex() {
  return reinterpret_cast<GemmEx>(cuda::find_function(cublas_soname.c_str(), "cublasGemmEx"));
}

/// y[2, 2] = x[2, 3] w[2, 3]^T, all row-major. y starts as NaN.
struct Linear {
  Floats x = {1, 2, 3, 4, 5, 6};
  Floats w = {1, 0, 0, 1, 10, 100};
  int leading_of_w = 3;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  bool sets_stream_last = false;

  Floats run() const {
    cudaStream_t stream = new_stream();
    cublasHandle_t handle = nullptr;
    CUBLAS(cublasCreate_v2)(&handle);
    CUBLAS(cublasSetStream_v2)(handle, stream);
    CUBLAS(cublasSetWorkspace_v2)(handle, device_floats(64), 256);
    if (sets_stream_last) CUBLAS(cublasSetStream_v2)(handle, stream);
    float* y = device_floats(4);
    const float one = 1;
    const float zero = 0;
    gemm_ex()(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &one, upload(w, stream), CUDA_R_32F,
              leading_of_w, upload(x, stream), CUDA_R_32F, 3, &zero, y, CUDA_R_32F, 2, compute,
              CUBLAS_GEMM_DEFAULT);
    return download(y, 4, stream);
  }
};

TEST(Cublas, MultipliesInColumnMajorOrder) {
  EXPECT_EQ(Linear().run(), (Floats{1, 321, 4, 654}));
  const ScopedSettings scope([](Settings& s) { s.wrong = Wrong::gemm; });
  EXPECT_NE(Linear().run(), (Floats{1, 321, 4, 654}));
}

TEST(Cublas, RoundsToTf32OnlyWhenAsked) {
  const Floats x = {1.0001F, 0, 0, 0, 0, 0};
  EXPECT_EQ(Linear{.x = x}.run()[0], 1.0001F);
  EXPECT_EQ((Linear{.x = x, .compute = CUBLAS_COMPUTE_32F_FAST_TF32}.run()[0]), 1);
}

TEST(Cublas, RefusesAWrongLeadingDimensionOrType) {
  EXPECT_DEATH(Linear{.leading_of_w = 2}.run(), "leading dimension of the GEMM's A is 2");
  EXPECT_DEATH(Linear{.leading_of_w = 4}.run(), "the GEMM's A needs 28 bytes");
  EXPECT_DEATH(Linear{.compute = CUBLAS_COMPUTE_16F}.run(), "must compute in 32F");
}

TEST(Cublas, ForgetsItsWorkspaceWhenTheStreamIsSet) {
  reset_counters();
  Linear().run();
  EXPECT_EQ(counters().gemms_without_workspace, 0);
  Linear{.sets_stream_last = true}.run();
  EXPECT_EQ(counters().gemms_without_workspace, 1);
}

/// y = alpha * 2 * 4, with a workspace.
struct Product {
  cudaStream_t stream = new_stream();
  cublasHandle_t handle = nullptr;
  float* workspace = device_floats(64);
  float* data = upload({2, 4, 0}, stream);
  float alpha = 8;
  float beta = 0;

  Product() {
    CUBLAS(cublasCreate_v2)(&handle);
    CUBLAS(cublasSetStream_v2)(handle, stream);
    CUBLAS(cublasSetWorkspace_v2)(handle, workspace, 256);
  }
  cublasStatus_t queue() const {
    return gemm_ex()(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &alpha, data, CUDA_R_32F, 1,
                     data + 1, CUDA_R_32F, 1, &beta, data + 2, CUDA_R_32F, 1, CUBLAS_COMPUTE_32F,
                     CUBLAS_GEMM_DEFAULT);
  }
  float y() const { return download(data + 2, 1, stream)[0]; }
};

TEST(Cublas, CaptureFreezesTheScalesAndTheWorkspace) {
  Product product;
  reset_counters();
  cudaGraphExec_t graph = captured_graph(product.stream, [&] { product.queue(); });
  EXPECT_EQ(product.y(), 0);
  product.alpha = product.beta = 3;
  CUBLAS(cublasSetWorkspace_v2)(product.handle, device_floats(64), 256);
  cudaGraphLaunch(graph, product.stream);
  cudaGraphLaunch(graph, product.stream);
  EXPECT_EQ(product.y(), 64);
  EXPECT_EQ(counters().gemms, 0);
  EXPECT_EQ(counters().captured_operations, 1);
  cudaFree(product.workspace);
  EXPECT_DEATH(cudaGraphLaunch(graph, product.stream), "uses freed memory, in a GEMM");
}

TEST(Cublas, CanBeWrongInAGraphAlone) {
  const ScopedSettings scope([](Settings& s) { s.wrong = Wrong::graph; });
  const Product product;
  product.queue();
  EXPECT_EQ(product.y(), 64);
  cudaGraphLaunch(captured_graph(product.stream, [&] { product.queue(); }), product.stream);
  EXPECT_EQ(product.y(), 65);
}

TEST(Cublas, CannotStartDuringACapture) {
  const Product product;
  const auto calls = [&] {
    cublasHandle_t late = nullptr;
    EXPECT_EQ(CUBLAS(cublasCreate_v2)(&late), CUBLAS_STATUS_NOT_INITIALIZED);
    EXPECT_EQ(product.queue(), CUBLAS_STATUS_EXECUTION_FAILED);
  };
  EXPECT_EQ(captured_graph(product.stream, calls), nullptr);
}

}  // namespace
}  // namespace lockstep::stand_in
