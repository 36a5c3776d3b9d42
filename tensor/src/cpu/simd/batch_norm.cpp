#include "cpu/simd/declarations.h"
#include "cpu/simd/fma.h"

// Every loop here walks its rows from front to back, which is what memory serves fastest. The
// sums and the per-channel constants stay in the first-level cache.
namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

constexpr int64_t floats_per_page = 1024;

/// Asks for the next page, as the hardware's own prefetching stops at the end of each.
template <typename Access>
Vec load_in_sequence(const float* address, Access access) {
  prefetch(address + floats_per_page);
  return access.load(address);
}

template <typename Access>
void write(Output out, int64_t element, Vec value, Access access) {
  if (out.bypasses_cache) {
    store_nontemporal(out.first + element, value);
  } else {
    access.store(out.first + element, value);
  }
}

/// Calls body(element offset, channel, access) for each vector of each row.
template <typename Body>
void for_each_element(Range rows, int64_t channels, const Body& body) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_each_vector(channels, [&](int64_t channel, auto access) {
      body(row * channels + channel, channel, access);
    });
  }
  finish_nontemporal_stores();
}

template <typename Access>
void add_to(float* sums, Vec terms, Access access) {
  access.store(sums, access.load(sums) + terms);
}

template <typename Access>
Vec normalized(const ChannelAffine& affine, const float* input, int64_t channel, Access access) {
  return (load_in_sequence(input, access) - access.load(affine.mean + channel)) *
         access.load(affine.inverse_deviation + channel);
}

template <typename Access>
Vec scaled_and_shifted(const ChannelAffine& affine, Vec normal, int64_t channel, Access access) {
  return fma(normal, access.load(affine.weight + channel), access.load(affine.bias + channel));
}

struct BackwardTerms {
  Vec normal;
  Vec grad_before_relu;
};

template <typename Access>
BackwardTerms read_terms(const NormalizeBackward& pass, int64_t element, int64_t channel,
                         Access access) {
  const Vec normal = normalized(pass.affine, pass.input + element, channel, access);
  Vec grad = load_in_sequence(pass.grad + element, access);
  if (pass.addend) grad += load_in_sequence(pass.addend + element, access);
  if (!pass.relu) return {normal, grad};
  const Vec output = pass.relu_output ? load_in_sequence(pass.relu_output + element, access)
                                      : scaled_and_shifted(pass.affine, normal, channel, access);
  return {normal, output <= 0 ? Vec{} : grad};
}

}  // namespace

/// Welford's method, on a few rows at a time. The mean is kept as its distance from the first row,
/// which keeps the precision when it is large.
[[gnu::flatten]] void moments(float* results, const float* input, int64_t channels, Range rows) {
  constexpr int64_t rows_per_update = 8;  // Changing it changes bits.
  float* const mean = results;
  float* const squares = results + channels;
  for (int64_t i = 0; i < 2 * channels; ++i) results[i] = 0;

  const float* origin = input + rows.begin * channels;
  const int64_t ahead = std::max(floats_per_page, rows_per_update * channels);
  const auto update = [&](int64_t done, int64_t count) {
    const float share = 1 / static_cast<float>(done + count);
    for_each_vector(channels, [&](int64_t channel, auto access) {
      const Vec first = access.load(origin + channel);
      const Vec old_mean = access.load(mean + channel);
      Vec sum{};
      Vec sum_of_squares{};
      for (int64_t row = done; row < done + count; ++row) {
        prefetch(origin + row * channels + channel + ahead);
        const Vec deviation = access.load(origin + row * channels + channel) - first - old_mean;
        sum += deviation;
        sum_of_squares = fma(deviation, deviation, sum_of_squares);
      }
      const Vec shift = share * sum;
      access.store(mean + channel, old_mean + shift);
      add_to(squares + channel, fma(-shift, sum, sum_of_squares), access);
    });
  };
  int64_t done = 0;
  for (; done + rows_per_update <= rows.size(); done += rows_per_update)
    update(done, rows_per_update);
  if (done < rows.size()) update(done, rows.size() - done);
  for (int64_t c = 0; c < channels; ++c) mean[c] += origin[c];
}

[[gnu::flatten]] void normalize(const Normalize& shared, Range rows) {
  const Normalize job = shared;  // A copy that no store can change, so it stays in registers.
  for_each_element(rows, job.affine.channels, [&](int64_t element, int64_t channel, auto access) {
    const Vec normal = normalized(job.affine, job.input + element, channel, access);
    Vec value = scaled_and_shifted(job.affine, normal, channel, access);
    if (job.residual) value += load_in_sequence(job.residual + element, access);
    if (job.relu) value = value < 0 ? Vec{} : value;
    write(job.out, element, value, access);
  });
}

[[gnu::flatten]] void normalize_grad_sums(float* results, Output grad_before_relu,
                                          const NormalizeBackward& shared, Range rows) {
  const NormalizeBackward pass = shared;
  const int64_t channels = pass.affine.channels;
  for (int64_t i = 0; i < 2 * channels; ++i) results[i] = 0;
  for_each_element(rows, channels, [&](int64_t element, int64_t channel, auto access) {
    const auto [normal, grad] = read_terms(pass, element, channel, access);
    if (grad_before_relu.first) write(grad_before_relu, element, grad, access);
    add_to(results + channel, grad, access);
    add_to(results + channels + channel, grad * normal, access);
  });
}

[[gnu::flatten]] void normalize_input_grads(Output input_grad, const NormalizeBackward& shared,
                                            const float* grad_means, Range rows) {
  const NormalizeBackward pass = shared;
  const int64_t channels = pass.affine.channels;
  for_each_element(rows, channels, [&](int64_t element, int64_t channel, auto access) {
    const auto [normal, grad] = read_terms(pass, element, channel, access);
    const Vec through_moments = fma(access.load(grad_means + channels + channel), normal,
                                    access.load(grad_means + channel));
    const Vec scale = access.load(pass.affine.weight + channel) *
                      access.load(pass.affine.inverse_deviation + channel);
    write(input_grad, element, scale * (grad - through_moments), access);
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
