#include "loader/normalize.h"

#include <algorithm>
#include <cmath>

#include "lockstep/internal/check.h"
#include "lockstep/internal/gpu_input.h"

namespace lockstep::data {

using internal::reject;

Normalizer::Normalizer(const Normalization& normalization, Device device) {
  const auto& [means, deviations] = normalization;
  const size_t count = std::max(means.size(), deviations.size());
  const auto fits = [count](const auto& list) { return list.size() == 1 || list.size() == count; };
  if (count == 0 || !fits(means) || !fits(deviations)) {
    reject("Loader: normalize has {} means and {} stds, but needs one of each, or one per channel",
           means.size(), deviations.size());
  }

  for (size_t c = 0; c < count; ++c) {
    Channel channel{.mean = static_cast<float>(means[c % means.size()]),
                    .deviation = static_cast<float>(deviations[c % deviations.size()])};
    if (!std::isfinite(channel.mean) || !std::isnormal(channel.deviation)) {
      reject("Loader: cannot normalize with mean {} and std {}", channel.mean, channel.deviation);
    }
    for (size_t pixel = 0; pixel < channel.of_pixel.size(); ++pixel) {
      channel.of_pixel[pixel] = channel(static_cast<float>(pixel) / 255.0f);
    }
    channels_.push_back(channel);
    recipe_ += fmt::format("(x - {}) / {};", channel.mean, channel.deviation);
  }

  if (device == Device::cpu()) return;
  std::vector<float> values(2 * count);
  for (size_t c = 0; c < count; ++c) {
    values[c] = channels_[c].mean;
    values[count + c] = channels_[c].deviation;
  }
  on_gpu_ = Tensor::from(values, {2, std::ssize(channels_)}).to(device);
}

void Normalizer::check_channels(const Shape& batch) const {
  const int64_t channels = batch.size() > 1 ? batch[1] : 1;
  if (channels_.size() != 1 && std::ssize(channels_) != channels) {
    reject("Loader: normalize is for {} channels, but the batch {} has {}", channels_.size(), batch,
           channels);
  }
}

Tensor Normalizer::operator()(Tensor batch) const {
  check_channels(batch.shape());
  if (batch.device() != Device::cpu()) return internal::normalize_on_gpu(batch, on_gpu_);
  if (batch.dtype() == DType::uint8) return convert_pixels(batch);
  rescale(batch);
  return batch;
}

Tensor Normalizer::convert_pixels(const Tensor& batch) const {
  Tensor result = Tensor::empty(batch.shape(), {.layout = Layout::channels_last});
  const auto* pixels = batch.data<uint8_t>();
  auto* out = result.mutable_data<float>();
  const int64_t period = std::ssize(channels_);
  const int64_t count = batch.numel();

  // Grey and colour go in whole vectors: these many values hold whole pixels of either.
  constexpr int64_t group = 12;
  int64_t i = 0;
  if (3 % period == 0) {
    const std::array tables = {channels_[0].of_pixel.data(), channels_[1 % period].of_pixel.data(),
                               channels_[2 % period].of_pixel.data()};
    for (; i + group <= count; i += group) {
      std::array<float, group> values;
      for (int64_t j = 0; j < group; ++j) values[j] = tables[j % 3][pixels[i + j]];
      for (int64_t j = 0; j < group; ++j) out[i + j] = values[j];
    }
  }
  for (; i < count; i += period) {
    for (int64_t c = 0; c < period; ++c) out[i + c] = channels_[c].of_pixel[pixels[i + c]];
  }
  return result;
}

void Normalizer::rescale(Tensor& batch) const {
  const int64_t count = batch.numel();
  // How many neighbours in memory belong to the same channel.
  const int64_t run = channels_.size() == 1 ? count : batch.strides()[1];
  auto* values = batch.mutable_data<float>();
  for (int64_t start = 0; start < count; start += run) {
    const Channel& channel = channels_[start / run % channels_.size()];
    for (int64_t i = start; i < start + run; ++i) values[i] = channel(values[i]);
  }
}

}  // namespace lockstep::data
