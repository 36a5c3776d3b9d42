#include <algorithm>
#include <list>

#include <cublas_v2.h>

#include "arrays.h"
#include "capture.h"
#include "gpus.h"
#include "libraries.h"
#include "machine.h"
#include "memory.h"
#include "streams.h"

namespace lockstep::stand_in {
namespace {

struct BlasHandle {
  int gpu = 0;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  bool allows_tf32 = false;
};

BlasHandle& handle_of(cublasHandle_t handle) {
  for (BlasHandle& known : immortal<std::list<BlasHandle>>()) {
    if (&known == reinterpret_cast<BlasHandle*>(handle)) return known;
  }
  violation("a cuBLAS handle did not come from cublasCreate");
}

cublasStatus_t get_property(libraryPropertyType property, int* value) {
  *value = std::array{CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, CUBLAS_VER_PATCH}.at(property);
  return CUBLAS_STATUS_SUCCESS;
}

const char* get_status_string(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library was not initialized";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "the requested functionality is not supported";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "the function failed to launch on the GPU";
    default: return "<unknown>";
  }
}

cublasStatus_t create(cublasHandle_t* handle) {
  const Lock lock = lock_machine();
  // The real library allocates here.
  if (start_context() != cudaSuccess || check_unsafe_call() != cudaSuccess) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  BlasHandle& made = immortal<std::list<BlasHandle>>().emplace_back();
  made.gpu = current_gpu();
  *handle = reinterpret_cast<cublasHandle_t>(&made);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_blas_stream(cublasHandle_t handle, cudaStream_t stream) {
  const Lock lock = lock_machine();
  BlasHandle& state = handle_of(handle);
  if (stream_of("cublasSetStream", stream).gpu != state.gpu) {
    violation("cublasSetStream with a stream of another GPU than the handle's");
  }
  state.stream = stream;
  state.workspace = nullptr;
  state.workspace_bytes = 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_workspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  const Lock lock = lock_machine();
  BlasHandle& state = handle_of(handle);
  require_device_range("the cuBLAS workspace", state.gpu, workspace, bytes, 256);
  state.workspace = workspace;
  state.workspace_bytes = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_math_mode(cublasHandle_t handle, cublasMath_t flags) {
  const Lock lock = lock_machine();
  const auto mode = flags & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  if (mode != CUBLAS_DEFAULT_MATH && mode != CUBLAS_PEDANTIC_MATH &&
      mode != CUBLAS_TF32_TENSOR_OP_MATH) {
    violation("cublasSetMathMode with mode %d is not modelled", flags);
  }
  handle_of(handle).allows_tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH;
  return CUBLAS_STATUS_SUCCESS;
}

Number number_of(cudaDataType type) {
  switch (type) {
    case CUDA_R_32F: return Number::float32;
    case CUDA_R_16F: return Number::float16;
    case CUDA_R_16BF: return Number::bfloat16;
    default: violation("a GEMM of data type %d is not modelled", type);
  }
}

/// A batch of column-major matrices, as the caller describes it.
struct Operand {
  const char* name;
  const void* data;
  cudaDataType type;
  cublasOperation_t operation;
  int leading;
  int64_t batch_stride;

  /// Checks it, and returns it as [1, batches, rows, columns] after the operation.
  Array checked(int gpu, int batches, int rows, int columns) const {
    const bool transposed = operation != CUBLAS_OP_N;
    const int stored_rows = transposed ? columns : rows;
    if (leading < std::max(1, stored_rows)) {
      violation("the leading dimension of %s is %d, but it is stored with %d rows", name, leading,
                stored_rows);
    }
    const Array array = {const_cast<void*>(data),
                         number_of(type),
                         {1, batches, rows, columns},
                         {0, batch_stride, transposed ? leading : 1, transposed ? 1 : leading}};
    if (batch_stride < 0) violation("a negative stride of %s is not modelled", name);
    require_device_range(name, gpu, data, array.span_bytes(), bytes_of(array.type));
    return array;
  }
};

/// What the inputs are rounded to.
Number input_precision(const BlasHandle& handle, Number type, cublasComputeType_t compute) {
  const bool fast = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (fast ? type != Number::float32
           : compute != CUBLAS_COMPUTE_32F && compute != CUBLAS_COMPUTE_32F_PEDANTIC) {
    violation("a GEMM must compute in 32F, or in 32F_FAST_TF32 if its data is 32F");
  }
  const bool tf32 = fast || (handle.allows_tf32 && compute == CUBLAS_COMPUTE_32F);
  const bool has_tf32 = model_of(handle.gpu).architecture >= 800;
  return type == Number::float32 && tf32 && has_tf32 ? Number::tf32 : type;
}

std::vector<float> multiply(const Array& a, const Array& b, Number precision) {
  const auto [unit, batches, m, k] = a.shape;
  const int64_t n = b.shape[3];
  const std::vector<float> left = gather(a, precision);
  const std::vector<float> right = gather(b, precision);
  std::vector<float> product(batches * m * n);
  for (int64_t i = 0; i < batches; ++i) {
    add_product(m, n, k, {left.data() + i * m * k, k, 1}, {right.data() + i * k * n, n, 1},
                product.data() + i * m * n);
  }
  return product;
}

cublasStatus_t gemm_batched(cublasHandle_t handle, cublasOperation_t a_operation,
                            cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                            const void* a_data, cudaDataType a_type, int lda, long long a_stride,
                            const void* b_data, cudaDataType b_type, int ldb, long long b_stride,
                            const void* beta, void* c_data, cudaDataType c_type, int ldc,
                            long long c_stride, int batches, cublasComputeType_t compute,
                            cublasGemmAlgo_t /*algorithm*/) {
  const Lock lock = lock_machine();
  const BlasHandle& state = handle_of(handle);
  Stream& stream = launch_stream_of("a GEMM", state.stream);
  if (std::min({m, n, k, batches}) < 0) violation("a GEMM has a negative size");
  if (a_type != b_type || (c_type != a_type && c_type != CUDA_R_32F)) {
    violation("a GEMM needs A and B of one type, and C of that type or 32F");
  }
  if (!alpha || !beta || allocation_near(alpha) || allocation_near(beta)) {
    violation("alpha and beta of a GEMM must point to floats of the host");
  }
  const Array a = Operand{"the GEMM's A", a_data, a_type, a_operation, lda, a_stride}.checked(
      state.gpu, batches, m, k);
  const Array b = Operand{"the GEMM's B", b_data, b_type, b_operation, ldb, b_stride}.checked(
      state.gpu, batches, k, n);
  const Array c = Operand{"the GEMM's C", c_data, c_type, CUBLAS_OP_N, ldc, c_stride}.checked(
      state.gpu, batches, m, n);
  if (c.overlaps_itself() || overlap(c.data, c.span_bytes(), a.data, a.span_bytes()) ||
      overlap(c.data, c.span_bytes(), b.data, b.span_bytes())) {
    violation("the GEMM's C overlaps A, B or itself");
  }
  require_device_range("the cuBLAS workspace", state.gpu, state.workspace, state.workspace_bytes);
  const Number precision = input_precision(state, a.type, compute);
  if (a.type == Number::bfloat16 && model_of(state.gpu).architecture < 800) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }

  if (!state.workspace) ++process_counters().gemms_without_workspace;
  const float product_scale = *static_cast<const float*>(alpha);
  const float c_scale = *static_cast<const float*>(beta);
  const bool wrong = current_settings().wrong == Wrong::gemm;
  const bool nudged = current_settings().wrong == Wrong::graph && stream.capture;
  Command command = {"a GEMM", {a.data, b.data, c.data, state.workspace}};
  if (!current_settings().skip_arithmetic) {
    command.body = [state, a, b, c, precision, product_scale, c_scale, wrong, nudged] {
      scribble(state.workspace, state.workspace_bytes);
      std::vector<float> product = multiply(a, b, precision);
      if (wrong) spoil(product);
      if (nudged) nudge(product);
      scatter(c, product, product_scale, c_scale);
    };
  }
  const Launch launch = {"GEMM", a.bytes() + b.bytes() + c.bytes()};
  return submit(stream, std::move(command), &Counters::gemms, launch) == cudaSuccess
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t a_operation,
                    cublasOperation_t b_operation, int m, int n, int k, const void* alpha,
                    const void* a_data, cudaDataType a_type, int lda, const void* b_data,
                    cudaDataType b_type, int ldb, const void* beta, void* c_data,
                    cudaDataType c_type, int ldc, cublasComputeType_t compute,
                    cublasGemmAlgo_t algorithm) {
  return gemm_batched(handle, a_operation, b_operation, m, n, k, alpha, a_data, a_type, lda, 0,
                      b_data, b_type, ldb, 0, beta, c_data, c_type, ldc, 0, 1, compute, algorithm);
}

}  // namespace

std::vector<Export> cublas_exports() {
  return {STAND_IN_EXPORT(cublasGetProperty, get_property),
          STAND_IN_EXPORT(cublasGetStatusString, get_status_string),
          STAND_IN_EXPORT(cublasCreate_v2, create),
          STAND_IN_EXPORT(cublasSetStream_v2, set_blas_stream),
          STAND_IN_EXPORT(cublasSetWorkspace_v2, set_workspace),
          STAND_IN_EXPORT(cublasSetMathMode, set_math_mode),
          STAND_IN_EXPORT(cublasGemmEx, gemm),
          STAND_IN_EXPORT(cublasGemmStridedBatchedEx, gemm_batched)};
}

}  // namespace lockstep::stand_in
