#include "lockstep/internal/gpu_input.h"

#include "cuda/kernels/launch.cuh"

namespace lockstep::cuda {
namespace {

using internal::Cutout;

struct ChannelConstants {
  explicit ChannelConstants(const Tensor& constants)
      : values(address_of<float>(constants)), count(static_cast<unsigned>(constants.size(1))) {}

  __device__ float normalize(float value, unsigned channel) const {
    const unsigned own = count == 1 ? 0 : channel;
    return (value - values[own]) / values[count + own];
  }

  const float* values;
  unsigned count;
};

__device__ float pixel_as_fraction(uint8_t pixel) {
  return static_cast<float>(pixel) / 255.0F;
}

/// It reads `pixels`, or `reals` if that is null. `run` neighbours belong to the same channel.
__global__ void normalize_elements(float* out, const uint8_t* pixels, const float* reals,
                                   int64_t count, int64_t run, ChannelConstants constants) {
  const int64_t i = thread_number();
  if (i >= count) return;
  const float value = pixels != nullptr ? pixel_as_fraction(pixels[i]) : reals[i];
  out[i] = constants.normalize(value, static_cast<unsigned>(i / run % constants.count));
}

struct CutoutGeometry {
  // Of the result.
  int64_t pixels;
  int pixels_per_sample;
  int width;
  int channels;
  // Of the set.
  int channel_stride;
  int row_stride;
  int column_stride;
};

/// A thread for each pixel of the result.
__global__ void cut_out_pixels(float* images, int64_t* labels, const uint8_t* pictures,
                               const Cutout* cutouts, CutoutGeometry geometry,
                               ChannelConstants constants) {
  const int64_t pixel = thread_number();
  if (pixel >= geometry.pixels) return;
  const int64_t sample = pixel / geometry.pixels_per_sample;
  const auto place = static_cast<int>(pixel - sample * geometry.pixels_per_sample);
  const Cutout cutout = cutouts[sample];
  if (place == 0) labels[sample] = cutout.label;

  const int row = place / geometry.width - cutout.top;
  const int column = place % geometry.width - cutout.left;
  const bool is_shown = row >= 0 && row < cutout.height && column >= 0 && column < cutout.width;
  const int step = cutout.is_mirrored != 0 ? -geometry.column_stride : geometry.column_stride;
  const int source = is_shown ? cutout.source + row * geometry.row_stride + column * step : 0;
  for (int c = 0; c < geometry.channels; ++c) {
    const uint8_t value = is_shown ? pictures[source + c * geometry.channel_stride] : uint8_t{0};
    images[pixel * geometry.channels + c] =
        constants.normalize(pixel_as_fraction(value), static_cast<unsigned>(c));
  }
}

}  // namespace
}  // namespace lockstep::cuda

namespace lockstep::internal {

Tensor normalize_on_gpu(const Tensor& batch, const Tensor& constants) {
  Tensor out =
      TensorAccess::allocate(batch.shape(), batch.strides(), DType::float32, batch.device());
  if (out.numel() == 0) return out;
  const bool has_pixels = batch.dtype() == DType::uint8;
  cuda::launch(
      cuda::compute_stream(out.device()), cuda::line_of(out.numel()), cuda::normalize_elements,
      cuda::mutable_address_of<float>(out), has_pixels ? cuda::address_of<uint8_t>(batch) : nullptr,
      has_pixels ? nullptr : cuda::address_of<float>(batch), out.numel(),
      constants.size(1) == 1 ? out.numel() : batch.strides()[1], cuda::ChannelConstants(constants));
  return out;
}

void cut_out_batch(Tensor& images, Tensor& labels, const Tensor& pictures, const Tensor& cutouts,
                   const Tensor& constants) {
  const int64_t pixels_per_sample = images.size(2) * images.size(3);
  const cuda::CutoutGeometry geometry{.pixels = images.size(0) * pixels_per_sample,
                                      .pixels_per_sample = static_cast<int>(pixels_per_sample),
                                      .width = static_cast<int>(images.size(3)),
                                      .channels = static_cast<int>(images.size(1)),
                                      .channel_stride = static_cast<int>(pictures.strides()[1]),
                                      .row_stride = static_cast<int>(pictures.strides()[2]),
                                      .column_stride = static_cast<int>(pictures.strides()[3])};
  cuda::launch(cuda::compute_stream(images.device()), cuda::line_of(geometry.pixels),
               cuda::cut_out_pixels, cuda::mutable_address_of<float>(images),
               cuda::mutable_address_of<int64_t>(labels), cuda::address_of<uint8_t>(pictures),
               cuda::address_of<Cutout>(cutouts), geometry, cuda::ChannelConstants(constants));
}

}  // namespace lockstep::internal
