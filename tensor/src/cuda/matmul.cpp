#include <limits>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

#include "cuda/cublas.h"
#include "cuda/cuda_backend.h"

namespace lockstep::cuda {
namespace {

/// What NVIDIA recommends for the newest GPUs.
constexpr int64_t workspace_bytes = 32 << 20;

void check_cublas(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  internal::fail("cuBLAS failed while {}: {}", action, cublas().get_status_string(status));
}

int as_int(int64_t size) {
  internal::require(size <= std::numeric_limits<int>::max(),
                    "matmul: on a GPU, a size or stride is at most 2^31 - 1, but got {}", size);
  return static_cast<int>(size);
}

cudaDataType cuda_type(DType dtype) {
  if (dtype == DType::float16) return CUDA_R_16F;
  return dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

/// Matrices as cuBLAS reads them. It is column-major, so it takes a row-major matrix for its
/// transpose, and C = A B is computed as C^T = B^T A^T.
struct Transposed {
  Tensor matrices;
  cublasOperation_t operation;
  int leading_dimension;
};

/// Whether the elements along `inner` are neighbours, in lines that do not overlap.
bool has_lines_along(const Tensor& matrices, int inner) {
  const int outer = 3 - inner;
  return (matrices.size(inner) == 1 || matrices.strides()[inner] == 1) &&
         (matrices.size(outer) == 1 || matrices.strides()[outer] >= matrices.size(inner));
}

Transposed transposed(const Tensor& matrices) {
  const bool is_by_columns = !has_lines_along(matrices, 2) && has_lines_along(matrices, 1);
  const Tensor lines = is_by_columns ? matrices.transpose(1, 2) : matrices;
  const Tensor usable = has_lines_along(lines, 2) ? lines : lines.contiguous();
  return {usable, is_by_columns ? CUBLAS_OP_T : CUBLAS_OP_N,
          as_int(usable.size(1) == 1 ? usable.size(2) : usable.strides()[1])};
}

}  // namespace

class MatrixProducts {
 public:
  explicit MatrixProducts(const Stream& stream)
      : stream_(stream),
        workspace_(CudaBackend::of(stream.device()).allocator().allocate(workspace_bytes)) {
    stream.use();
    check_cublas(cublas().create(&handle_), "starting");
    check_cublas(cublas().set_math_mode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                 "taking its settings");
  }

  /// out = a b + beta out
  void multiply(Tensor& out, const Tensor& a, const Tensor& b, float beta) {
    const auto [first, first_operation, first_leading] = transposed(b);
    const auto [second, second_operation, second_leading] = transposed(a);
    const int rows = as_int(out.size(2));
    const int columns = as_int(out.size(1));
    const int depth = as_int(a.size(2));
    const cudaDataType type = cuda_type(out.dtype());
    const auto compute =
        type == CUDA_R_32F && tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const float alpha = 1;
    follow_stream();
    check_cublas(
        out.size(0) == 1
            ? cublas().gemm(handle_, first_operation, second_operation, rows, columns, depth,
                            &alpha, address_of(first), type, first_leading, address_of(second),
                            type, second_leading, &beta, mutable_address_of(out), type, rows,
                            compute, CUBLAS_GEMM_DEFAULT)
            : cublas().batched_gemm(
                  handle_, first_operation, second_operation, rows, columns, depth, &alpha,
                  address_of(first), type, first_leading, first.strides()[0], address_of(second),
                  type, second_leading, second.strides()[0], &beta, mutable_address_of(out), type,
                  rows, int64_t{rows} * columns, as_int(out.size(0)), compute, CUBLAS_GEMM_DEFAULT),
        "multiplying matrices");
  }

 private:
  /// A capture diverts it.
  void follow_stream() {
    cudaStream_t stream = stream_.use();
    if (stream == followed_) return;
    check_cublas(cublas().set_stream(handle_, stream), "taking its stream");
    // Setting the stream resets the workspace, so this comes second.
    check_cublas(cublas().set_workspace(handle_, workspace_, workspace_bytes),
                 "taking its workspace");
    followed_ = stream;
  }

  const Stream& stream_;
  std::byte* workspace_;  ///< It lasts as long as the backend, and so belongs in no graph's pool.
  cudaStream_t followed_ = nullptr;
  cublasHandle_t handle_ = nullptr;
};

void CudaBackend::matmul(Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  require_arithmetic_in("matmul", out.dtype());
  if (bias.defined()) copy(out, bias);
  const std::scoped_lock lock(library_mutex_);
  if (!matrix_products_) matrix_products_ = std::make_shared<MatrixProducts>(stream_);
  matrix_products_->multiply(out, a, b, bias.defined() ? 1 : 0);
}

}  // namespace lockstep::cuda
