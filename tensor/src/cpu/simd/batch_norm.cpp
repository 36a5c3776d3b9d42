#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

// Every loop here walks its rows from front to back, which is what memory serves fastest. The
// sums and the per-channel constants stay in the first-level cache.
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// Asks for the next page, as the hardware's own prefetching stops at the end of each.
template <typename Access>
Vec load_streaming(const float* address, Access access) {
  constexpr int64_t floats_per_page = 1024;
  __builtin_prefetch(address + floats_per_page, 0, 2);
  return access.load(address);
}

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
  return (load_streaming(input, access) - access.load(affine.mean + channel)) *
         access.load(affine.inverse_deviation + channel);
}

template <typename Access>
Vec scaled_and_shifted(const ChannelAffine& affine, Vec normal, int64_t channel, Access access) {
  return normal * access.load(affine.weight + channel) + access.load(affine.bias + channel);
}

struct BackwardTerms {
  Vec normal;
  Vec grad_before_relu;
};

template <typename Access>
BackwardTerms read_terms(const NormalizeBackward& pass, int64_t element, int64_t channel,
                         Access access) {
  const Vec normal = normalized(pass.affine, pass.input + element, channel, access);
  const Vec grad = load_streaming(pass.grad + element, access);
  if (!pass.relu) return {normal, grad};
  const Vec output = pass.relu_output ? load_streaming(pass.relu_output + element, access)
                                      : scaled_and_shifted(pass.affine, normal, channel, access);
  return {normal, output <= 0 ? Vec{} : grad};
}

}  // namespace

[[gnu::flatten]] void moments(float* results, const float* input, int64_t channels, Range rows) {
  float* const mean = results;
  float* const squares = results + channels;
  for (int64_t i = 0; i < 2 * channels; ++i) results[i] = 0;

  // Summing differences from the first row keeps the precision when the mean is large.
  const float* origin = input + rows.begin * channels;
  for_each_element(rows, channels, [&](int64_t element, int64_t channel, auto access) {
    add_to(mean + channel, load_streaming(input + element, access) - access.load(origin + channel),
           access);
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
    const Vec normal = normalized(job.affine, job.input + element, channel, access);
    Vec value = scaled_and_shifted(job.affine, normal, channel, access);
    if (job.residual) value += load_streaming(job.residual + element, access);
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
    const auto [normal, grad] = read_terms(pass, element, channel, access);
    add_to(results + channel, grad, access);
    add_to(results + channels + channel, grad * normal, access);
  });
}

[[gnu::flatten]] void normalize_input_grads(float* input_grad, float* residual_grad,
                                            const NormalizeBackward& shared,
                                            const float* grad_means, Range rows) {
  const NormalizeBackward pass = shared;
  const int64_t channels = pass.affine.channels;
  for_each_element(rows, channels, [&](int64_t element, int64_t channel, auto access) {
    const auto [normal, grad] = read_terms(pass, element, channel, access);
    if (residual_grad) access.store(residual_grad + element, grad);
    const Vec through_moments =
        access.load(grad_means + channel) + access.load(grad_means + channels + channel) * normal;
    const Vec scale = access.load(pass.affine.weight + channel) *
                      access.load(pass.affine.inverse_deviation + channel);
    access.store(input_grad + element, scale * (grad - through_moments));
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
