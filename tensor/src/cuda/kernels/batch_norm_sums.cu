#include "cuda/kernels/batch_norm.cuh"

// The stages of batch norm that sum over the batch. Each block leaves its part for each channel,
// and a second launch joins those parts.
namespace lockstep::cuda {
namespace {

/// A few for each multiprocessor of a large GPU. It is a constant, so the bits do not depend on
/// that.
constexpr int64_t most_parts = 512;

struct Moments {
  /// Chan's rule has none of the cancellation of E[x^2] - E[x]^2.
  __device__ void add(const Moments& other) {
    if (other.count == 0) return;
    const float shift = other.mean - mean;
    const float share = other.count / (count + other.count);
    mean += shift * share;
    squares += other.squares + shift * (shift * count) * share;
    count += other.count;
    base = other.base;
  }
  __device__ float first() const { return base + mean; }
  __device__ float second() const { return squares / count; }

  float count;
  float base;     ///< The channel's first value.
  float mean;     ///< Less the base, so that a large mean does not cost the shifts their digits.
  float squares;  ///< Of the deviations from the mean.
};

struct GradSums {
  __device__ void add(const GradSums& other) {
    plain += other.plain;
    weighted += other.weighted;
  }
  __device__ float first() const { return plain; }
  __device__ float second() const { return weighted; }

  float plain;
  float weighted;  ///< By the normalised input.
};

template <typename Part, int Width>
struct Neighbours {
  __device__ void add(const Neighbours& other) {
    for (int i = 0; i < Width; ++i) parts[i].add(other.parts[i]);
  }

  /// Joins them with the rest of the block's, and writes them to its row of `out`.
  __device__ void hand_in(Part* out, int64_t channel, int64_t channels) const {
    const Neighbours whole = join_in_block(*this);
    if (threadIdx.y != 0 || channel >= channels) return;
    for (int i = 0; i < Width; ++i) out[blockIdx.y * channels + channel + i] = whole.parts[i];
  }

  std::array<Part, Width> parts;
};

template <typename T, int Width>
__global__ void sum_moments(Moments* out, BatchSize size, const T* input) {
  const int64_t channel = thread_number() * Width;
  Neighbours<Moments, Width> own{};
  if (channel < size.channels && first_row() < size.rows) {
    // Measured from the thread's first value, the sums stay small and need no division each.
    const Floats<Width> origin = load<Width>(input + first_row() * size.channels + channel);
    Floats<Width> sums{};
    Floats<Width> squares{};
    float count = 0;
    size.for_each_row(channel, [&](int64_t at) {
      const Floats<Width> x = load<Width>(input + at);
      for (int i = 0; i < Width; ++i) {
        sums[i] += x[i] - origin[i];
        squares[i] += (x[i] - origin[i]) * (x[i] - origin[i]);
      }
      ++count;
    });
    const Floats<Width> base = load<Width>(input + channel);
    for (int i = 0; i < Width; ++i) {
      const float shift = sums[i] / count;
      own.parts[i] = {count, base[i], origin[i] - base[i] + shift, squares[i] - shift * sums[i]};
    }
  }
  own.hand_in(out, channel, size.channels);
}

template <typename T, int Width>
__global__ void sum_grads(GradSums* out, BatchSize size, BackwardArrays<T> pass) {
  const int64_t channel = thread_number() * Width;
  Neighbours<GradSums, Width> own{};
  if (channel < size.channels) {
    Floats<Width> mean;
    for (int i = 0; i < Width; ++i) mean[i] = pass.normalization.mean[channel + i];
    size.for_each_row(channel, [&](int64_t at) {
      const Floats<Width> grad = pass.template load_grad<Width>(at);
      const Floats<Width> x = load<Width>(pass.input + at);
      for (int i = 0; i < Width; ++i) own.parts[i].add({grad[i], grad[i] * (x[i] - mean[i])});
    });
    for (int i = 0; i < Width; ++i)
      own.parts[i].weighted *= pass.normalization.inverse_deviation(channel + i);
  }
  own.hand_in(out, channel, size.channels);
}

struct Results {
  float* first;
  float* second;
};

template <typename Part>
__global__ void join_parts(Results out, const Part* parts, int64_t rows, int64_t channels) {
  const int64_t channel = thread_number();
  Part own{};
  for (int64_t row = first_row(); row < rows && channel < channels; row += row_step())
    own.add(parts[row * channels + channel]);
  const Part whole = join_in_block(own);
  if (threadIdx.y != 0 || channel >= channels) return;
  out.first[channel] = whole.first();
  out.second[channel] = whole.second();
}

template <typename Part, typename Source>
void sum_in_two_stages(const Stream& stream, Results out, BatchSize size, int width,
                       void (*first_stage)(Part*, BatchSize, Source), Source source) {
  const Grid grid = size.grid(width, most_parts);
  const int64_t rows = grid.blocks.y;
  Tensor parts = Tensor::empty({rows, size.channels, sizeof(Part) / sizeof(float)},
                               {.device = stream.device()});
  launch(stream, grid, first_stage, mutable_address_of<Part>(parts), size, source);
  launch(stream, grid_over(rows, size.channels, {.columns_per_block = 4}), join_parts<Part>, out,
         address_of<Part>(parts), rows, size.channels);
}

}  // namespace

void CudaBackend::channel_moments(ChannelMoments& out, const Tensor& input) {
  const Tensor x = aligned(input);
  const Results results{mutable_address_of<float>(out.mean),
                        mutable_address_of<float>(out.variance)};
  with_type_and_width(x.dtype(), x.size(1), [&]<typename T, int Width>(T, WidthOf<Width>) {
    sum_in_two_stages(stream_, results, BatchSize(x), Width, &sum_moments<T, Width>,
                      address_of<T>(x));
  });
}

void CudaBackend::batch_norm_grad_sums(Tensor& out, const BatchNormBackward& pass) {
  const BatchNormBackward tensors = aligned(pass);
  const BatchSize size(pass.input);
  auto* sums = mutable_address_of<float>(out);
  with_type_and_width(pass.input.dtype(), size.channels,
                      [&]<typename T, int Width>(T, WidthOf<Width>) {
                        sum_in_two_stages(stream_, {sums, sums + size.channels}, size, Width,
                                          &sum_grads<T, Width>, BackwardArrays<T>(tensors));
                      });
}

}  // namespace lockstep::cuda
