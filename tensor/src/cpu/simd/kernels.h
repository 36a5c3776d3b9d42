#pragma once

#include <array>
#include <cstdint>

#include "cpu/range.h"

/// The single-threaded vector kernels. This folder is compiled once for each instruction set, into
/// a namespace of that name. It sees only pointers and sizes: no tensors, threads or allocation.
namespace lockstep::cpu {

/// The floats in the widest vector of any instruction set.
constexpr int64_t max_lanes = 16;

/// The columns of a right-hand matrix that are packed and multiplied together.
constexpr int64_t panel_width = 64;

template <typename T>
struct Rows {
  T* first = nullptr;
  int64_t step = 0;
};

/// A matrix whose columns come in strips of `max_lanes`. By default they are side by side, as in
/// plain rows. A product reads fastest where each strip is one stretch of memory.
template <typename T>
struct Strips {
  constexpr T* at(int64_t row, int64_t column) const {
    return first + row * row_step + column / max_lanes * strip_step + column % max_lanes;
  }
  /// Unless `column` starts a strip, the result ends with that strip.
  constexpr Strips from(int64_t row, int64_t column) const {
    return {at(row, column), row_step, strip_step};
  }
  constexpr Strips<const T> readable() const { return {first, row_step, strip_step}; }

  T* first = nullptr;
  int64_t row_step = 0;
  int64_t strip_step = max_lanes;
};

/// Channels-last images.
template <typename T>
struct Images {
  constexpr T* pixel(int64_t sample, int64_t y, int64_t x) const {
    return first + ((sample * height + y) * width + x) * channels;
  }

  T* first;
  int64_t height;
  int64_t width;
  int64_t channels;
};

/// Memory to fetch into the cache: `floats` in each of some rows.
struct Span {
  const float* first = nullptr;
  int64_t floats = 0;
  int64_t rows = 1;
  int64_t row_step = 0;
};

/// The element in row r and column c is at first[rows[r] + columns[c]]. Tables of offsets describe
/// a matrix of any strides, its transpose, and the overlapping windows of an image alike.
struct IndexedMatrix {
  const float* first = nullptr;
  const int64_t* rows = nullptr;
  const int64_t* columns = nullptr;
};

struct IndexedRows {
  float* first = nullptr;
  const int64_t* rows = nullptr;
};

/// The most terms of a product that are summed by themselves. Changing it changes bits.
constexpr int64_t terms_per_partial_sum = 256;

/// c = a x b + bias, or c += a x b. The rows of c do not overlap. Those of b, and the bias, are
/// padded to a multiple of `max_lanes`.
///
/// The order of each element's sum: the depth is cut by even_pieces(depth, depth_block). A piece is
/// one chain of fused multiply-adds, from its first term to its last. The first chain starts at the
/// bias and the others at zero, and their results are added to c in turn. So rows and columns can
/// be cut in any way, to suit the registers, the caches and the threads.
struct Gemm {
  IndexedRows c{};
  IndexedMatrix a{};
  Strips<const float> b{};
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  bool accumulate = false;
  const float* bias = nullptr;
  /// Each element of a is `max_lanes` floats: one for each column of b, which has no more.
  bool lanewise = false;
  int64_t depth_block = terms_per_partial_sum;
  /// Is fetched bit by bit, while the arithmetic leaves the memory bus idle.
  std::array<Span, 4> needed_soon{};
};

using GemmKernel = void(const Gemm&);

/// c += a^T x b, where most of a is zero. Each sum is that of a Gemm, without the zero terms.
///
/// The columns of b come in runs of neighbours. Up to `max_lanes` floats are read past each run,
/// and in c each is padded to a multiple of that.
struct SparseProduct {
  Rows<float> c;
  Rows<const float> a;
  IndexedMatrix b;
  int64_t rows;
  int64_t runs;
  int64_t run_floats;
  int64_t depth;  ///< Up to `terms_per_partial_sum`.
};

using SparseProductKernel = void(const SparseProduct&);

/// `rows` and `columns` are those of `from`.
using TransposeKernel = void(Strips<float> to, Rows<const float> from, int64_t rows,
                             int64_t columns);

/// Copies rows of `columns` floats, and fills each up to a whole vector with zeros.
using PadRowsKernel = void(const Strips<float>& to, Rows<const float> from, int64_t rows,
                           int64_t columns);

/// Some channels of a rectangle of pixels, which has zeros where it reaches beyond the images.
struct Band {
  Images<const float> images;
  Range samples;
  Range rows;
  Range columns;
  Range channels;
  /// If not null, each channel c becomes `max_lanes` floats: channel c + lane_offsets[i] in lane i.
  /// The offsets ascend.
  const int32_t* lane_offsets;
};

/// Writes a row for each pixel. They follow each other at a multiple of `max_lanes`.
using CopyBandKernel = void(Rows<float> to, const Band&);

/// Adds each row to `totals`, from the first to the last.
using AddRowsKernel = void(double* totals, Rows<const float> from, int64_t rows, int64_t columns);

/// A matrix for each position of a transformed tile. Columns are channels.
struct Planes {
  constexpr Planes from(int64_t row, int64_t column) const {
    return {first.from(row, column), plane_step};
  }

  Strips<float> first;
  int64_t plane_step;
};

/// How many tiles cover an output image.
struct Tiling {
  int64_t rows;
  int64_t columns;
};

/// Up to `panel_width` channels of some tiles, which are numbered through the batch. In planes, the
/// first channel is column 0.
struct TileBlock {
  Tiling tiling;
  Range tiles;
  const int64_t* rows;  ///< Of the planes, for each tile.
  Range channels;
};

struct Padding {
  int64_t top;
  int64_t left;
};

/// 3x3 filters, with their nine taps in reading order. One of the two channel steps is 1.
struct Filters {
  const float* first;
  int64_t tap_step;
  int64_t in_step;
  int64_t out_step;
};

using WinogradInputKernel = void(const Planes&, const Images<const float>&, Padding,
                                 const TileBlock&);
/// Rows of the planes are input channels.
using WinogradFiltersKernel = void(const Planes&, const Filters&, Range in, Range out);
/// `bias` may be null.
using WinogradOutputKernel = void(const Images<float>&, const Planes&, const float* bias,
                                  const TileBlock&);
using WinogradOutputGradKernel = void(const Planes&, const Images<const float>&, const TileBlock&);
/// Rows of the planes are output channels. The filters are 3x3 images, one per output channel.
using WinogradFilterGradsKernel = void(const Images<float>&, const Planes&, Range out, Range in,
                                       bool accumulate);

/// The transforms for one kind of convolution.
struct WinogradForm {
  int64_t points = 0;  ///< Along each side of a transformed tile, which has a plane for each.
  int64_t filter_points = 0;  ///< The last of them also serves the points of a tile beyond it.
  int64_t input_step = 0;     ///< From one tile to the next, in pixels.
  int64_t output_step = 0;
  const int64_t* first_outputs = nullptr;  ///< For each point, the first pixel that it adds to.
  WinogradInputKernel* input = nullptr;
  WinogradFiltersKernel* filters = nullptr;
  WinogradOutputKernel* output = nullptr;
  WinogradOutputGradKernel* output_grad = nullptr;
  WinogradFilterGradsKernel* filter_grads = nullptr;
};

struct WinogradForms {
  WinogradForm same_size;
  WinogradForm halving;
  WinogradForm doubling;  ///< Only for the input's gradient of `halving`.
};

struct MaxPool {
  Images<float> values;
  Images<int32_t> positions;
  Images<const float> input;
  const Range* window_rows;     ///< For each output row.
  const Range* window_columns;  ///< For each output column.
};

using MaxPoolKernel = void(const MaxPool&, Range samples);

struct ChannelAffine {
  int64_t channels;
  const float* mean;
  const float* inverse_deviation;
  const float* weight;
  const float* bias;
};

/// Where batch norm writes. To bypass the cache, each row must be whole, aligned cache lines.
struct Output {
  float* first;
  bool bypasses_cache;
};

struct Normalize {
  Output out;
  const float* input;
  const float* residual;  ///< May be null.
  bool relu;
  ChannelAffine affine;
};

struct NormalizeBackward {
  const float* grad = nullptr;
  const float* addend = nullptr;  ///< If not null, it is added to `grad`.
  const float* input = nullptr;
  bool relu = false;
  const float* relu_output = nullptr;  ///< If null, it is computed again, without a residual.
  ChannelAffine affine{};
};

/// Writes each channel's mean, then each channel's sum of squared deviations from it.
using MomentsKernel = void(float* results, const float* input, int64_t channels, Range rows);
using NormalizeKernel = void(const Normalize&, Range rows);
/// Writes each channel's sum of grad, then each channel's sum of grad x normalised input.
/// `grad_before_relu` may be null.
using NormalizeGradSumsKernel = void(float* results, Output grad_before_relu,
                                     const NormalizeBackward&, Range rows);
using NormalizeInputGradsKernel = void(Output input_grad, const NormalizeBackward&,
                                       const float* grad_means, Range rows);

struct LayerNormRows {
  float* out;
  float* moments;  ///< For each row, the mean and the inverse deviation.
  const float* input;
  const float* weight;
  const float* bias;
  int64_t width;
  float epsilon;
};

struct LayerNormGradRows {
  float* input_grad;
  const float* grad;
  const float* input;
  const float* weight;
  const float* moments;
  int64_t width;
};

using LayerNormKernel = void(const LayerNormRows&, Range rows);
/// Also writes these rows' part of the weight's gradient, then of the bias's.
using LayerNormBackwardKernel = void(float* grad_sums, const LayerNormGradRows&, Range rows);

using MapKernel = void(float* out, const float* x, int64_t count);

struct ActivationKernels {
  MapKernel* forward;
  void (*backward)(float* out, const float* grad, const float* x, int64_t count);
};

struct PointwiseKernels {
  MapKernel* exp;
  MapKernel* log;
  MapKernel* tanh;
  MapKernel* sigmoid;
  ActivationKernels erf;
  ActivationKernels gelu;
  ActivationKernels gelu_tanh;
  ActivationKernels silu;
};

/// Nothing but multiply-adds on registers. Returns the floating-point operations that it did.
using FmaLoopKernel = int64_t(int64_t rounds);

struct AttentionKernels;
namespace strassen {
struct Kernels;
}

struct Kernels {
  FmaLoopKernel* fma_loop;
  GemmKernel* gemm;
  SparseProductKernel* sparse_product;
  TransposeKernel* transpose;
  PadRowsKernel* pad_rows;
  CopyBandKernel* copy_band;
  AddRowsKernel* add_rows;
  const WinogradForms* winograd;
  MaxPoolKernel* max_pool;
  MomentsKernel* moments;
  NormalizeKernel* normalize;
  NormalizeGradSumsKernel* normalize_grad_sums;
  NormalizeInputGradsKernel* normalize_input_grads;
  LayerNormKernel* layer_norm;
  LayerNormBackwardKernel* layer_norm_backward;
  const PointwiseKernels* pointwise;
  const AttentionKernels* attention;
  const strassen::Kernels* strassen_steps;
};

/// The kernels of the chosen instruction set.
const Kernels& kernels();

namespace portable {
extern const Kernels table;
}
namespace avx2 {
extern const Kernels table;
}
namespace avx512 {
extern const Kernels table;
}
namespace neon {
extern const Kernels table;
}

}  // namespace lockstep::cpu
