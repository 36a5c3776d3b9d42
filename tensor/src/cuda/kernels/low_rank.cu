#include <algorithm>
#include <array>
#include <bit>

#include "cuda/cuda_backend.h"
#include "cuda/kernels/columns.cuh"
#include "cuda/memory.h"
#include "gram_schmidt.h"

// cuBLAS would round these products to TF32, and could not leave a skipped step's results alone.
namespace lockstep::cuda {
namespace {

struct FactorSizes {
  FactorSizes(const Tensor& p, const Tensor& q)
      : rank(p.size(0)), rows(p.size(1)), columns(q.size(1)) {}

  int64_t rank;
  int64_t rows;
  int64_t columns;
};

/// The products of one line of the matrix with up to four vectors of a factor.
struct FourDots {
  static constexpr int size = 4;

  /// The vectors from `first` on each have their next element at vectors[k * length].
  __device__ void add_term(float term, const float* vectors, int64_t length, int64_t first,
                           int64_t rank) {
    for (int k = 0; k < size; ++k) {
      if (first + k < rank) sums[k] += term * vectors[(first + k) * length];
    }
  }

  __device__ void add(const FourDots& other) {
    for (int k = 0; k < size; ++k) sums[k] += other.sums[k];
  }

  __device__ void store(float* vectors, int64_t length, int64_t first, int64_t rank) const {
    for (int k = 0; k < size; ++k) {
      if (first + k < rank) vectors[(first + k) * length] = sums[k];
    }
  }

  std::array<float, size> sums;
};

struct WideSum {
  __device__ void add(const WideSum& other) { sum += other.sum; }

  double sum;
};

dim3 threads_along(int64_t length) {
  return {std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(length, block_threads)))};
}

/// A block for each row.
__global__ void feed_back_and_project(float* p, float* matrix, const float* grad,
                                      const float* error, const float* scale, const float* q,
                                      FactorSizes sizes) {
  const float inverse_scale = scale != nullptr ? 1 / *scale : 1;
  const int64_t row = blockIdx.x;
  for (int64_t first = 0; first < sizes.rank; first += FourDots::size) {
    FourDots own{};
    for (int64_t column = threadIdx.x; column < sizes.columns; column += blockDim.x) {
      const int64_t at = row * sizes.columns + column;
      const float sum = grad[at] * inverse_scale + error[at];
      matrix[at] = sum;
      own.add_term(sum, q + column, sizes.columns, first, sizes.rank);
    }
    own = join_in_block(own, 1);
    if (threadIdx.x == 0) own.store(p + row, sizes.rows, first, sizes.rank);
  }
}

__global__ void project_down_columns(float* q, const float* matrix, const float* p,
                                     FactorSizes sizes) {
  const int64_t column = thread_number();
  const bool is_inside = column < sizes.columns;
  for (int64_t first = 0; first < sizes.rank; first += FourDots::size) {
    FourDots own{};
    for (int64_t row = first_row(); is_inside && row < sizes.rows; row += row_step())
      own.add_term(matrix[row * sizes.columns + column], p + row, sizes.rows, first, sizes.rank);
    own = join_in_block(own);
    if (is_inside && threadIdx.y == 0) own.store(q + column, sizes.columns, first, sizes.rank);
  }
}

/// One block.
__global__ void orthonormalize_rows(internal::GramSchmidt rows, const uint8_t* condition) {
  if (condition != nullptr && *condition == 0) return;
  rows.run(threadIdx.x, blockDim.x, [](double sum) { return join_in_block(WideSum{sum}, 1).sum; });
}

__global__ void multiply_factors(float* out, const float* p, const float* q, const float* minuend,
                                 const float* scale, const uint8_t* condition, FactorSizes sizes) {
  const int64_t at = thread_number();
  if (at >= sizes.rows * sizes.columns || (condition != nullptr && *condition == 0)) return;
  const int64_t row = at / sizes.columns;
  const int64_t column = at % sizes.columns;
  float sum = 0;
  for (int64_t k = 0; k < sizes.rank; ++k)
    sum += p[k * sizes.rows + row] * q[k * sizes.columns + column];
  if (scale != nullptr) sum *= *scale;
  out[at] = minuend != nullptr ? minuend[at] - sum : sum;
}

}  // namespace

void CudaBackend::project_rows(Tensor& p, Tensor& matrix, const internal::ErrorFeedback& terms,
                               const Tensor& q) {
  const FactorSizes sizes(p, q);
  launch(stream_, {dim3(static_cast<unsigned>(sizes.rows)), threads_along(sizes.columns)},
         feed_back_and_project, mutable_address_of<float>(p), mutable_address_of<float>(matrix),
         address_of<float>(terms.grad), address_of<float>(terms.error),
         address_of<float>(terms.scale), address_of<float>(q), sizes);
}

void CudaBackend::project_columns(Tensor& q, const Tensor& matrix, const Tensor& p) {
  const FactorSizes sizes(p, q);
  launch(stream_, grid_over(sizes.rows, sizes.columns, {}), project_down_columns,
         mutable_address_of<float>(q), address_of<float>(matrix), address_of<float>(p), sizes);
}

void CudaBackend::orthonormalize(Tensor& out, const internal::Orthonormalization& input) {
  const internal::GramSchmidt rows{mutable_address_of<float>(out), address_of<float>(input.vectors),
                                   address_of<float>(input.fallback), out.size(0), out.size(1)};
  launch(stream_, {dim3(1), threads_along(rows.length)}, orthonormalize_rows, rows,
         address_of<uint8_t>(input.condition));
}

void CudaBackend::low_rank_product(Tensor& out, const internal::LowRankProduct& product) {
  launch(stream_, line_of(out.numel()), multiply_factors, mutable_address_of<float>(out),
         address_of<float>(product.p), address_of<float>(product.q),
         address_of<float>(product.minuend), address_of<float>(product.scale),
         address_of<uint8_t>(product.condition), FactorSizes(product.p, product.q));
}

}  // namespace lockstep::cuda
