#include "cuda/kernels/batch_norm.cuh"

// The backward pass of batch norm: a launch for the sums, and one for the input's gradient.
namespace lockstep::cuda {
namespace {

using BackwardTiles = BatchTiles<4>;

template <int Width>
struct GradSums {
  __device__ void add(const GradSums& other) {
    for (int i = 0; i < Width; ++i) {
      plain[i] += other.plain[i];
      weighted[i] += other.weighted[i];
    }
  }

  Floats<Width> plain;
  Floats<Width> weighted;  ///< By the input less its mean.
};

template <typename T, int Width>
struct BackwardArrays {
  struct Fetched {
    RawPack<T, Width> grad;
    RawPack<T, Width> input;
    unsigned relu_mask;
  };

  explicit BackwardArrays(const BatchNormBackward& pass)
      : grad(address_of<RawPack<T, Width>>(pass.grad)),
        input(address_of<RawPack<T, Width>>(pass.input)),
        relu_mask(address_of<uint8_t>(pass.relu_mask)),
        normalization(pass.normalization) {}

  __device__ Fetched fetch(int64_t at) const {
    return {grad[at], input[at], relu_mask == nullptr ? ~0U : relu_mask[at]};
  }

  const RawPack<T, Width>* grad;
  const RawPack<T, Width>* input;
  const uint8_t* relu_mask;
  NormalizationArrays normalization;
};

template <size_t Width>
__device__ std::array<float, Width> masked(std::array<float, Width> values, unsigned mask) {
  for (size_t i = 0; i < Width; ++i) values[i] = (mask & 1U << i) == 0 ? 0 : values[i];
  return values;
}

/// A value for each channel that goes with the bias, and one that goes with the weight.
template <typename Float>
struct BiasAndWeight {
  Float* bias;
  Float* weight;
};

/// If `before_relu` is given, it gets the gradient plus `addend`, where the ReLU lets that through.
template <typename T, int Width>
__global__ void sum_grads(BiasAndWeight<float> out, RawPack<T, Width>* before_relu,
                          BackwardTiles tiles, BackwardArrays<T, Width> pass,
                          const RawPack<T, Width>* addend, GridJoin<GradSums<Width>> join) {
  const int64_t channel = thread_number() * Width;
  const bool has_column = thread_number() < tiles.columns;
  GradSums<Width> sums{};
  if (has_column) {
    const Floats<Width> mean = load<Width>(pass.normalization.mean + channel);
    struct Fetched {
      typename BackwardArrays<T, Width>::Fetched row;
      RawPack<T, Width> addend;
    };
    tiles.for_each_pack(
        RowOrder::forwards,
        [&](int64_t at) { return Fetched{pass.fetch(at), pack_or_zeros(addend, at)}; },
        [&](int64_t at, const Fetched& fetched) {
          Floats<Width> grad = fetched.row.grad.floats();
          if (addend != nullptr) {
            const Floats<Width> more = fetched.addend.floats();
            for (int i = 0; i < Width; ++i) grad[i] += more[i];
          }
          grad = masked(grad, fetched.row.relu_mask);
          if (before_relu != nullptr) {
            const RawPack<T, Width> rounded = RawPack<T, Width>::of(grad);
            before_relu[at] = rounded;
            grad = rounded.floats();  // The sums must be of what the next launch reads.
          }
          const Floats<Width> x = fetched.row.input.floats();
          for (int i = 0; i < Width; ++i) {
            sums.plain[i] += grad[i];
            sums.weighted[i] += grad[i] * (x[i] - mean[i]);
          }
        });
  }
  if (!join(sums) || !has_column) return;
  const Floats<Width> scale = pass.normalization.template inverse_deviations<Width>(channel);
  for (int i = 0; i < Width; ++i) {
    out.bias[channel + i] = sums.plain[i];
    out.weight[channel + i] = sums.weighted[i] * scale[i];
  }
}

/// `sums` x `share` are the means over the batch.
template <typename T, int Width>
__global__ void normalize_backward(RawPack<T, Width>* input_grad, BackwardTiles tiles,
                                   BackwardArrays<T, Width> pass, BiasAndWeight<const float> sums,
                                   float share) {
  if (thread_number() >= tiles.columns) return;
  const int64_t channel = thread_number() * Width;
  const Floats<Width> mean = load<Width>(pass.normalization.mean + channel);
  Floats<Width> scale = load<Width>(pass.normalization.weight + channel);
  Floats<Width> grad_mean = load<Width>(sums.bias + channel);
  Floats<Width> slope = load<Width>(sums.weight + channel);
  const Floats<Width> inverse = pass.normalization.template inverse_deviations<Width>(channel);
  for (int i = 0; i < Width; ++i) {
    scale[i] *= inverse[i];
    grad_mean[i] *= share;
    slope[i] *= share * inverse[i];
  }
  tiles.for_each_pack(
      RowOrder::backwards, [&](int64_t at) { return pass.fetch(at); },
      [&](int64_t at, const typename BackwardArrays<T, Width>::Fetched& fetched) {
        const Floats<Width> grad = masked(fetched.grad.floats(), fetched.relu_mask);
        Floats<Width> values = fetched.input.floats();
        for (int i = 0; i < Width; ++i)
          values[i] = scale[i] * (grad[i] - grad_mean[i] - (values[i] - mean[i]) * slope[i]);
        input_grad[at] = RawPack<T, Width>::of(values);
      });
}

/// Leaves `pass` with what the second launch reads.
template <typename T, int Width>
void launch_sums(const Stream& stream, BatchNormGrads& out, BatchNormBackward& pass) {
  using Join = GridJoin<GradSums<Width>>;
  const BackwardTiles tiles(pass.input, Width);
  const Grid grid = tiles.grid_to_sum(Width);
  Tensor workspace = Join::new_workspace(grid, stream.device());
  // The gradient from before the ReLU is the residual's, so one write serves both.
  Tensor before_relu = out.residual;
  if (pass.addend.defined() && !before_relu.defined()) before_relu = Tensor::empty_like(out.input);
  launch(stream, grid, sum_grads<T, Width>,
         BiasAndWeight<float>{mutable_address_of<float>(out.bias),
                              mutable_address_of<float>(out.weight)},
         mutable_address_of<RawPack<T, Width>>(before_relu), tiles, BackwardArrays<T, Width>(pass),
         address_of<RawPack<T, Width>>(pass.addend), Join(workspace));
  if (!before_relu.defined()) return;
  pass.grad = before_relu;
  pass.relu_mask = {};
}

template <typename T, int Width>
void launch_input_grad(const Stream& stream, BatchNormGrads& out, const BatchNormBackward& pass) {
  const BackwardTiles tiles(pass.input, Width);
  const Tensor means = pass.means_of ? pass.means_of(out.bias, out.weight) : Tensor();
  const Tensor bias = means.defined() ? aligned_for(Width, means.select(0, 0)) : out.bias;
  const Tensor weight = means.defined() ? aligned_for(Width, means.select(0, 1)) : out.weight;
  launch(stream, tiles.grid_to_map(), normalize_backward<T, Width>,
         mutable_address_of<RawPack<T, Width>>(out.input), tiles, BackwardArrays<T, Width>(pass),
         BiasAndWeight<const float>{address_of<float>(bias), address_of<float>(weight)},
         means.defined() ? 1 : 1 / static_cast<float>(tiles.rows));
}

}  // namespace

void CudaBackend::batch_norm_backward(BatchNormGrads& out, const BatchNormBackward& pass) {
  BatchNormBackward ready = pass;
  for (Tensor* tensor : {&ready.grad, &ready.addend, &ready.input}) *tensor = aligned(*tensor);
  with_type_and_width(ready.input.dtype(), ready.input.size(1),
                      [&]<typename T, int Width>(T, WidthOf<Width>) {
                        ready.normalization = aligned_for(Width, ready.normalization);
                        launch_sums<T, Width>(stream_, out, ready);
                        launch_input_grad<T, Width>(stream_, out, ready);
                      });
}

}  // namespace lockstep::cuda
