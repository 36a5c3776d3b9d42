#include "ops/image_reference.h"

#include <cmath>

namespace reference {
namespace {

/// Positions within one channel of one image.
using Pixels = std::vector<int64_t>;

Outcome blank_outcome(const Arrays& inputs, const Array& upstream) {
  Outcome outcome{Array::zeros(upstream.sizes), upstream, {}};
  for (const Array& input : inputs) outcome.gradients.push_back(Array::zeros(input.sizes));
  return outcome;
}

int64_t plane_size(const Array& x) {
  return product({x.sizes.begin() + 2, x.sizes.end()});
}

/// What lies under a window: the input pixels outside the padding, and the kernel's tap for each.
struct Footprint {
  Pixels pixels;
  Pixels taps;
};

/// One for each pixel of the output.
std::vector<Footprint> footprints(const Sizes& input, const Window& window) {
  const auto& [rows, columns] = window;
  const int64_t width = columns.output_size(input[3]);
  std::vector<Footprint> result(rows.output_size(input[2]) * width);
  int64_t output = 0;
  for (Footprint& footprint : result) {
    for (int64_t tap = 0; tap < rows.kernel * columns.kernel; ++tap) {
      const int64_t y = rows.source(output / width, tap / columns.kernel);
      const int64_t x = columns.source(output % width, tap % columns.kernel);
      if (y < 0 || y >= input[2] || x < 0 || x >= input[3]) continue;
      footprint.pixels.push_back(y * input[3] + x);
      footprint.taps.push_back(tap);
    }
    ++output;
  }
  return result;
}

/// Adds input[source] / divisor to result[target], and sends the gradient back the same way.
void pool_into(Outcome& outcome, int64_t target, const Array& input, int64_t source,
               int64_t divisor) {
  outcome.result[target] += input[source] / static_cast<double>(divisor);
  outcome.gradients[0][source] += outcome.upstream[target] / static_cast<double>(divisor);
}

}  // namespace

Outcome conv2d(const Arrays& inputs, const Window& window, const Array& upstream) {
  const Array& input = inputs[0];
  const Array& weight = inputs[1];
  const int64_t channels = input.sizes[1];
  const int64_t filters = weight.sizes[0];
  const int64_t group_channels = weight.sizes[1];
  const int64_t group_filters = filters / (channels / group_channels);
  const int64_t input_plane = plane_size(input);
  const int64_t weight_plane = plane_size(weight);
  const int64_t output_plane = plane_size(upstream);
  const auto under = footprints(input.sizes, window);

  Outcome outcome = blank_outcome(inputs, upstream);
  for (int64_t out = 0; out < upstream.numel(); ++out) {
    const int64_t sample = out / output_plane / filters;
    const int64_t filter = out / output_plane % filters;
    const int64_t first_channel = filter / group_filters * group_channels;
    const auto& [pixels, taps] = under[out % output_plane];
    for (int64_t channel = 0; channel < group_channels; ++channel) {
      for (size_t k = 0; k < pixels.size(); ++k) {
        const int64_t i = (sample * channels + first_channel + channel) * input_plane + pixels[k];
        const int64_t w = (filter * group_channels + channel) * weight_plane + taps[k];
        outcome.result[out] += input[i] * weight[w];
        outcome.gradients[0][i] += upstream[out] * weight[w];
        outcome.gradients[1][w] += upstream[out] * input[i];
      }
    }
    if (inputs.size() == 3) {
      outcome.result[out] += inputs[2][filter];
      outcome.gradients[2][filter] += upstream[out];
    }
  }
  return outcome;
}

Outcome conv_transpose2d(const Arrays& inputs, const Window& window, const Array& upstream) {
  const Array& input = inputs[0];
  const Array& weight = inputs[1];
  const auto& [rows, columns] = window;
  const Sizes& sizes = upstream.sizes;
  const int64_t group_outputs = weight.sizes[1];
  const int64_t group_inputs = input.sizes[1] / (sizes[1] / group_outputs);
  const int64_t taps = plane_size(weight);

  Outcome outcome = blank_outcome(inputs, upstream);
  for (int64_t i = 0; i < input.numel(); ++i) {
    const int64_t sample = i / plane_size(input) / input.sizes[1];
    const int64_t channel = i / plane_size(input) % input.sizes[1];
    for (int64_t k = 0; k < group_outputs * taps; ++k) {
      const int64_t y = rows.source(i / input.sizes[3] % input.sizes[2], k % taps / columns.kernel);
      const int64_t x = columns.source(i % input.sizes[3], k % columns.kernel);
      if (y < 0 || y >= sizes[2] || x < 0 || x >= sizes[3]) continue;
      const int64_t out_channel = channel / group_inputs * group_outputs + k / taps;
      const int64_t out = ((sample * sizes[1] + out_channel) * sizes[2] + y) * sizes[3] + x;
      const int64_t w = channel * group_outputs * taps + k;
      outcome.result[out] += input[i] * weight[w];
      outcome.gradients[0][i] += upstream[out] * weight[w];
      outcome.gradients[1][w] += upstream[out] * input[i];
    }
  }
  for (int64_t out = 0; inputs.size() == 3 && out < upstream.numel(); ++out) {
    const int64_t channel = out / plane_size(upstream) % sizes[1];
    outcome.result[out] += inputs[2][channel];
    outcome.gradients[2][channel] += upstream[out];
  }
  return outcome;
}

Outcome upsample_nearest(const Array& input, const Array& upstream) {
  const Sizes& small = input.sizes;
  const Sizes& large = upstream.sizes;
  Outcome outcome = blank_outcome({input}, upstream);
  for (int64_t out = 0; out < upstream.numel(); ++out) {
    const int64_t y = out / large[3] % large[2] * small[2] / large[2];
    const int64_t x = out % large[3] * small[3] / large[3];
    pool_into(outcome, out, input, (out / plane_size(upstream) * small[2] + y) * small[3] + x, 1);
  }
  return outcome;
}

Outcome max_pool2d(const Array& input, const Window& window, const Array& upstream) {
  const auto under = footprints(input.sizes, window);
  const int64_t input_plane = plane_size(input);
  const int64_t output_plane = plane_size(upstream);
  Outcome outcome = blank_outcome({input}, upstream);
  for (int64_t out = 0; out < upstream.numel(); ++out) {
    const int64_t plane = out / output_plane * input_plane;
    const Pixels& pixels = under[out % output_plane].pixels;
    int64_t best = plane + pixels.at(0);
    for (const int64_t pixel : pixels) {
      const double value = input[plane + pixel];
      if (value > input[best] || std::isnan(value)) best = plane + pixel;
    }
    pool_into(outcome, out, input, best, 1);
  }
  return outcome;
}

Outcome avg_pool2d(const Array& input, const Window& window, const Array& upstream) {
  const auto under = footprints(input.sizes, window);
  const int64_t input_plane = plane_size(input);
  const int64_t output_plane = plane_size(upstream);
  Outcome outcome = blank_outcome({input}, upstream);
  for (int64_t out = 0; out < upstream.numel(); ++out) {
    for (const int64_t pixel : under[out % output_plane].pixels) {
      pool_into(outcome, out, input, out / output_plane * input_plane + pixel,
                window.rows.kernel * window.columns.kernel);
    }
  }
  return outcome;
}

Outcome adaptive_avg_pool2d(const Array& input, const Array& upstream) {
  const int64_t height = input.sizes[2];
  const int64_t width = input.sizes[3];
  const int64_t rows = upstream.sizes[2];
  const int64_t columns = upstream.sizes[3];
  Outcome outcome = blank_outcome({input}, upstream);
  for (int64_t out = 0; out < upstream.numel(); ++out) {
    const int64_t plane = out / columns / rows;
    const int64_t row = out / columns % rows;
    const int64_t column = out % columns;
    // Bins start rounded down and end rounded up.
    const int64_t top = row * height / rows;
    const int64_t bottom = ((row + 1) * height + rows - 1) / rows;
    const int64_t left = column * width / columns;
    const int64_t right = ((column + 1) * width + columns - 1) / columns;
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t x = left; x < right; ++x) {
        pool_into(outcome, out, input, (plane * height + y) * width + x,
                  (bottom - top) * (right - left));
      }
    }
  }
  return outcome;
}

Moments channel_moments(const Array& input) {
  const Sizes others = input.ndim() == 2 ? Sizes{0} : Sizes{0, 2, 3};
  const Array squares = apply(input, reduce(input, others, true, mean),
                              [](double x, double centre) { return (x - centre) * (x - centre); });
  return {reduce(input, others, false, mean), reduce(squares, others, false, mean)};
}

Outcome batch_norm(const Arrays& inputs, const Normalisation& how, const Array& upstream) {
  const Array& input = inputs[0];
  const Array& weight = inputs[1];
  const bool has_residual = inputs.size() == 4;
  const Moments moments = how.fixed ? *how.fixed : channel_moments(input);
  const Array deviation =
      apply(moments.variance, [&](double variance) { return std::sqrt(variance + how.epsilon); });
  const int64_t channels = input.sizes[1];
  const int64_t plane = plane_size(input);

  Outcome outcome = blank_outcome(inputs, upstream);
  Array& weight_gradient = outcome.gradients[1];
  Array& bias_gradient = outcome.gradients[2];
  Array normalised = input;
  Array passed = upstream;
  for (int64_t i = 0; i < input.numel(); ++i) {
    const int64_t c = i / plane % channels;
    normalised[i] = (input[i] - moments.mean[c]) / deviation[c];
    const double value =
        normalised[i] * weight[c] + inputs[2][c] + (has_residual ? inputs[3][i] : 0);
    const bool blocked = how.relu && value <= 0;
    outcome.result[i] = blocked ? 0 : value;
    if (blocked) passed[i] = 0;
    weight_gradient[c] += passed[i] * normalised[i];
    bias_gradient[c] += passed[i];
  }
  const auto count = static_cast<double>(input.sizes[0] * plane);
  for (int64_t i = 0; i < input.numel(); ++i) {
    const int64_t c = i / plane % channels;
    const double through_moments =
        how.fixed ? 0 : (bias_gradient[c] + normalised[i] * weight_gradient[c]) / count;
    outcome.gradients[0][i] = (passed[i] - through_moments) * weight[c] / deviation[c];
  }
  if (has_residual) outcome.gradients[3] = passed;
  return outcome;
}

}  // namespace reference
