#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

// Every loop here walks its rows from front to back, which is what memory serves fastest. The
// sums and the per-channel constants stay in the first-level cache.
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// Calls body(element offset, channel, access) for each vector of each row.
template <typename Body>
void for_each_element(Range rows, int64_t channels, const Body& body) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_each_vector(channels, [&](int64_t channel, auto access) {
      body(row * channels + channel, channel, access);
    });
  }
}

template <typename Access>
void add_to(float* sums, Vec terms, Access access) {
  access.store(sums, access.load(sums) + terms);
}

template <typename Access>
Vec normalized(const ChannelAffine& affine, const float* input, int64_t channel, Access access) {
  return (access.load(input) - access.load(affine.mean + channel)) *
         access.load(affine.inverse_deviation + channel);
}

template <typename Access>
Vec grad_before_relu(const NormalizeBackward& pass, int64_t element, Access access) {
  const Vec grad = access.load(pass.grad + element);
  if (pass.relu_output == nullptr) return grad;
  return access.load(pass.relu_output + element) <= 0 ? Vec{} : grad;
}

}  // namespace

[[gnu::flatten]] void moments(float* results, const float* input, int64_t channels, Range rows) {
  float* const mean = results;
  float* const squares = results + channels;
  for (int64_t i = 0; i < 2 * channels; ++i) results[i] = 0;

  // Summing differences from the first row keeps the precision when the mean is large.
  const float* origin = input + rows.begin * channels;
  for_each_element(rows, channels, [&](int64_t element, int64_t channel, auto access) {
    add_to(mean + channel, access.load(input + element) - access.load(origin + channel), access);
  });
  for (int64_t c = 0; c < channels; ++c) {
    mean[c] = origin[c] + mean[c] / static_cast<float>(rows.size());
  }
  for_each_element(rows, channels, [&](int64_t element, int64_t channel, auto access) {
    const Vec deviation = access.load(input + element) - access.load(mean + channel);
    add_to(squares + channel, deviation * deviation, access);
  });
}

[[gnu::flatten]] void normalize(const Normalize& shared, Range rows) {
  const Normalize job = shared;  // A copy that no store can change, so it stays in registers.
  for_each_element(rows, job.affine.channels, [&](int64_t element, int64_t channel, auto access) {
    Vec value = normalized(job.affine, job.input + element, channel, access) *
                    access.load(job.affine.weight + channel) +
                access.load(job.affine.bias + channel);
    if (job.residual) value += access.load(job.residual + element);
    if (job.relu) value = value < 0 ? Vec{} : value;
    access.store(job.out + element, value);
  });
}

[[gnu::flatten]] void normalize_grad_sums(float* results, const NormalizeBackward& shared,
                                          Range rows) {
  const NormalizeBackward pass = shared;
  const int64_t channels = pass.affine.channels;
  for (int64_t i = 0; i < 2 * channels; ++i) results[i] = 0;
  for_each_element(rows, channels, [&](int64_t element, int64_t channel, auto access) {
    const Vec grad = grad_before_relu(pass, element, access);
    add_to(results + channel, grad, access);
    add_to(results + channels + channel,
           grad * normalized(pass.affine, pass.input + element, channel, access), access);
  });
}

[[gnu::flatten]] void normalize_input_grads(float* input_grad, float* residual_grad,
                                            const NormalizeBackward& shared,
                                            const float* grad_means, Range rows) {
  const NormalizeBackward pass = shared;
  const int64_t channels = pass.affine.channels;
  for_each_element(rows, channels, [&](int64_t element, int64_t channel, auto access) {
    const Vec grad = grad_before_relu(pass, element, access);
    if (residual_grad) access.store(residual_grad + element, grad);
    const Vec through_moments = access.load(grad_means + channel) +
                                access.load(grad_means + channels + channel) *
                                    normalized(pass.affine, pass.input + element, channel, access);
    const Vec scale = access.load(pass.affine.weight + channel) *
                      access.load(pass.affine.inverse_deviation + channel);
    access.store(input_grad + element, scale * (grad - through_moments));
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
