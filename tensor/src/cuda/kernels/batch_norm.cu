#include "cuda/kernels/batch_norm.cuh"

// The forward pass of batch norm: a launch for the moments, and one for all the rest.
namespace lockstep::cuda {
namespace {

template <int Width>
struct Moments {
  /// Chan's rule has none of the cancellation of E[x^2] - E[x]^2.
  __device__ void add(const Moments& other) {
    if (other.count == 0) return;
    const float share = other.count / (count + other.count);
    for (int i = 0; i < Width; ++i) {
      const float shift = other.mean[i] - mean[i];
      mean[i] += shift * share;
      squares[i] += other.squares[i] + shift * (shift * count) * share;
    }
    count += other.count;
  }

  /// Less the channel's first value, so that a large mean does not cost the shifts their digits.
  Floats<Width> mean;
  Floats<Width> squares;  ///< Of the deviations from the mean.
  float count;
};

using MomentTiles = BatchTiles<8>;

template <typename T, int Width>
__device__ Moments<Width> moments_of_own_rows(MomentTiles tiles, const RawPack<T, Width>* input) {
  const int64_t row = tiles.first_own_row();
  if (row >= tiles.rows) return {};
  const RawPack<T, Width> first_in_column = input[thread_number()];
  // Measured from the thread's first value, the sums stay small and need no division each.
  const Floats<Width> origin = input[row * tiles.columns + thread_number()].floats();
  Floats<Width> sums{};
  Moments<Width> own{};
  tiles.for_each_pack(
      RowOrder::forwards, [&](int64_t at) { return input[at]; },
      [&](int64_t /*at*/, const RawPack<T, Width>& pack) {
        const Floats<Width> x = pack.floats();
        for (int i = 0; i < Width; ++i) {
          sums[i] += x[i] - origin[i];
          own.squares[i] += (x[i] - origin[i]) * (x[i] - origin[i]);
        }
        ++own.count;
      });
  const Floats<Width> base = first_in_column.floats();
  const float share = 1 / own.count;
  for (int i = 0; i < Width; ++i) {
    const float shift = sums[i] * share;
    own.mean[i] = origin[i] - base[i] + shift;
    own.squares[i] -= shift * sums[i];
  }
  return own;
}

template <typename T, int Width>
__global__ void sum_moments(float* mean, float* variance, MomentTiles tiles,
                            const RawPack<T, Width>* input, GridJoin<Moments<Width>> join) {
  const int64_t column = thread_number();
  Moments<Width> moments{};
  if (column < tiles.columns) moments = moments_of_own_rows(tiles, input);
  if (!join(moments) || column >= tiles.columns) return;
  const Floats<Width> base = input[column].floats();
  for (int i = 0; i < Width; ++i) {
    mean[column * Width + i] = base[i] + moments.mean[i];
    variance[column * Width + i] = moments.squares[i] / moments.count;
  }
}

struct RunningArrays {
  explicit RunningArrays(RunningUpdate& update)
      : mean(mutable_address_of<float>(update.moments.mean)),
        variance(mutable_address_of<float>(update.moments.variance)),
        batches(mutable_address_of<int64_t>(update.batches)),
        count(address_of<float>(update.count)),
        kept(static_cast<float>(1 - update.momentum)),
        taken(static_cast<float>(update.momentum)) {}

  __device__ void update(int64_t channel, const NormalizationArrays& batch, int64_t rows) const {
    if (mean != nullptr) mean[channel] = mean[channel] * kept + taken * batch.mean[channel];
    if (variance != nullptr) {
      const float values = count == nullptr ? static_cast<float>(rows) : *count;
      const float unbiased = batch.variance[channel] * (values / fmaxf(values - 1, 1));
      variance[channel] = variance[channel] * kept + taken * unbiased;
    }
    if (batches != nullptr && channel == 0) ++*batches;
  }

  float* mean;
  float* variance;
  int64_t* batches;
  const float* count;
  float kept;
  float taken;
};

template <typename T, int Width>
struct ForwardArrays {
  RawPack<T, Width>* out;
  uint8_t* relu_mask;
  const RawPack<T, Width>* input;
  const RawPack<T, Width>* residual;
  bool relu;
};

template <typename T, int Width>
__global__ void normalize(ForwardArrays<T, Width> pass, BatchTiles<4> tiles,
                          NormalizationArrays normalization, RunningArrays running) {
  if (thread_number() >= tiles.columns) return;
  const int64_t channel = thread_number() * Width;
  const Floats<Width> mean = load<Width>(normalization.mean + channel);
  const Floats<Width> bias = load<Width>(normalization.bias + channel);
  const Floats<Width> weight = load<Width>(normalization.weight + channel);
  Floats<Width> scale = normalization.inverse_deviations<Width>(channel);
  for (int i = 0; i < Width; ++i) scale[i] *= weight[i];

  struct Fetched {
    RawPack<T, Width> input;
    RawPack<T, Width> residual;
  };
  tiles.for_each_pack(
      RowOrder::backwards,
      [&](int64_t at) { return Fetched{pass.input[at], pack_or_zeros(pass.residual, at)}; },
      [&](int64_t at, const Fetched& fetched) {
        Floats<Width> values = fetched.input.floats();
        const Floats<Width> added = fetched.residual.floats();
        for (int i = 0; i < Width; ++i) {
          const float value = (values[i] - mean[i]) * scale[i] + bias[i] + added[i];
          values[i] = pass.relu && value < 0 ? 0 : value;
        }
        const RawPack<T, Width> rounded = RawPack<T, Width>::of(values);
        pass.out[at] = rounded;
        if (pass.relu_mask == nullptr) return;
        values = rounded.floats();  // A small value may have become zero.
        unsigned mask = 0;
        for (int i = 0; i < Width; ++i) mask |= values[i] <= 0 ? 0 : 1U << i;
        pass.relu_mask[at] = static_cast<uint8_t>(mask);
      });

  if (blockIdx.y != 0) return;
  for (unsigned i = threadIdx.y; i < Width; i += blockDim.y)
    running.update(channel + i, normalization, tiles.rows);
}

}  // namespace

void CudaBackend::channel_moments(ChannelMoments& out, const Tensor& input) {
  const Tensor x = aligned(input);
  with_type_and_width(x.dtype(), x.size(1), [&]<typename T, int Width>(T, WidthOf<Width>) {
    using Join = GridJoin<Moments<Width>>;
    const MomentTiles tiles(x, Width);
    const Grid grid = tiles.grid_to_sum(Width);
    Tensor workspace = Join::new_workspace(grid, x.device());
    launch(stream_, grid, sum_moments<T, Width>, mutable_address_of<float>(out.mean),
           mutable_address_of<float>(out.variance), tiles, address_of<RawPack<T, Width>>(x),
           Join(workspace));
  });
}

void CudaBackend::batch_norm(Normalized& out, RunningUpdate& running,
                             const BatchNormForward& pass) {
  const Tensor x = aligned(pass.input);
  const Tensor residual = aligned(pass.residual);
  with_type_and_width(x.dtype(), x.size(1), [&]<typename T, int Width>(T, WidthOf<Width>) {
    using Packed = RawPack<T, Width>;
    const BatchTiles<4> tiles(x, Width);
    const Normalization normalization = aligned_for(Width, pass.normalization);
    if (pass.relu && pass.has_backward)
      out.relu_mask = Tensor::empty({tiles.rows, tiles.columns}, {DType::uint8, x.device()});
    const ForwardArrays<T, Width> arrays{
        mutable_address_of<Packed>(out.values), mutable_address_of<uint8_t>(out.relu_mask),
        address_of<Packed>(x), address_of<Packed>(residual), pass.relu};
    launch(stream_, tiles.grid_to_map(), normalize<T, Width>, arrays, tiles,
           NormalizationArrays(normalization), RunningArrays(running));
  });
}

}  // namespace lockstep::cuda
