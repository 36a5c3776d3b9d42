#include "cuda/kernels/batch_norm.cuh"

// The stages of batch norm that write a value for each that they read.
namespace lockstep::cuda {
namespace {

constexpr int64_t most_blocks_in_y = 65535;

template <typename T, int Width>
__global__ void normalize(T* out, BatchSize size, const T* input, NormalizationArrays normalization,
                          const T* residual, bool relu) {
  const int64_t channel = thread_number() * Width;
  if (channel >= size.channels) return;
  Floats<Width> mean;
  Floats<Width> scale;
  Floats<Width> bias;
  for (int i = 0; i < Width; ++i) {
    mean[i] = normalization.mean[channel + i];
    scale[i] = normalization.weight[channel + i] * normalization.inverse_deviation(channel + i);
    bias[i] = normalization.bias[channel + i];
  }
  size.for_each_row(channel, [&](int64_t at) {
    Floats<Width> values = load<Width>(input + at);
    const Floats<Width> added = residual == nullptr ? Floats<Width>{} : load<Width>(residual + at);
    for (int i = 0; i < Width; ++i) {
      const float value = (values[i] - mean[i]) * scale[i] + bias[i] + added[i];
      values[i] = relu && value < 0 ? 0 : value;
    }
    store(out + at, values);
  });
}

template <typename T, int Width>
__global__ void normalize_backward(T* input_grad, T* residual_grad, BatchSize size,
                                   BackwardArrays<T> pass, const float* grad_means) {
  const int64_t channel = thread_number() * Width;
  if (channel >= size.channels) return;
  Floats<Width> mean;
  Floats<Width> scale;
  Floats<Width> grad_mean;
  Floats<Width> slope;
  for (int i = 0; i < Width; ++i) {
    const float inverse_deviation = pass.normalization.inverse_deviation(channel + i);
    mean[i] = pass.normalization.mean[channel + i];
    scale[i] = pass.normalization.weight[channel + i] * inverse_deviation;
    grad_mean[i] = grad_means[channel + i];
    slope[i] = grad_means[size.channels + channel + i] * inverse_deviation;
  }
  size.for_each_row(channel, [&](int64_t at) {
    const Floats<Width> grad = pass.template load_grad<Width>(at);
    Floats<Width> values = load<Width>(pass.input + at);
    for (int i = 0; i < Width; ++i)
      values[i] = scale[i] * (grad[i] - grad_mean[i] - (values[i] - mean[i]) * slope[i]);
    store(input_grad + at, values);
    if (residual_grad != nullptr) store(residual_grad + at, grad);
  });
}

__global__ void move_towards(float* running, const float* current, int64_t channels,
                             const float* count, float kept, float taken) {
  const int64_t channel = thread_number();
  if (channel >= channels) return;
  const float unbias = count == nullptr ? 1 : *count / fmaxf(*count - 1, 1);
  running[channel] = running[channel] * kept + taken * (current[channel] * unbias);
}

}  // namespace

void CudaBackend::batch_norm(Tensor& out, const Tensor& input, const Normalization& normalization,
                             const Tensor& residual, bool relu) {
  const Tensor x = aligned(input);
  const Tensor added = aligned(residual);
  const BatchSize size(x);
  with_type_and_width(x.dtype(), size.channels, [&]<typename T, int Width>(T, WidthOf<Width>) {
    launch(stream_, size.grid(Width, most_blocks_in_y), normalize<T, Width>,
           mutable_address_of<T>(out), size, address_of<T>(x), NormalizationArrays(normalization),
           address_of<T>(added), relu);
  });
}

void CudaBackend::batch_norm_input_grads(BatchNormInputGrads& out, const BatchNormBackward& pass,
                                         const Tensor& grad_means) {
  const BatchNormBackward tensors = aligned(pass);
  const BatchSize size(pass.input);
  with_type_and_width(
      pass.input.dtype(), size.channels, [&]<typename T, int Width>(T, WidthOf<Width>) {
        launch(stream_, size.grid(Width, most_blocks_in_y), normalize_backward<T, Width>,
               mutable_address_of<T>(out.input), mutable_address_of<T>(out.residual), size,
               BackwardArrays<T>(tensors), address_of<float>(grad_means));
      });
}

void CudaBackend::update_running_moment(Tensor& running, const Tensor& current, const Tensor& count,
                                        double momentum) {
  launch(stream_, line_of(running.numel()), move_towards, mutable_address_of<float>(running),
         address_of<float>(current), running.numel(), address_of<float>(count),
         static_cast<float>(1 - momentum), static_cast<float>(momentum));
}

}  // namespace lockstep::cuda
