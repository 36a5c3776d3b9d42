#include <algorithm>
#include <cmath>
#include <vector>

#include "lockstep/tensor/ops.h"

#include "cpu/cpu_backend.h"
#include "cpu/images.h"
#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

// A batch is a matrix with a row for each pixel and a column for each channel. Sums over it are
// taken in float over a few rows, and those partial sums are added in double, in order.
namespace lockstep::cpu {
namespace {

/// These cut the sums, so changing them changes bits.
Pieces row_pieces(const Tensor& batch) {
  return {pixel_count(batch), std::clamp<int64_t>(elements_per_task / batch.size(1), 64, 512)};
}

/// Has sum(two rows of results, rows) fill a [pieces, 2, C] tensor.
template <typename Sum>
Tensor partial_sums(const Tensor& batch, const Sum& sum) {
  const Pieces pieces = row_pieces(batch);
  const int64_t channels = batch.size(1);
  Tensor partials = Tensor::empty({pieces.count(), 2, channels});
  auto* first = partials.mutable_data<float>();
  parallel_for_in_reverse(pieces.count(),
                          [&](int64_t piece) { sum(first + piece * 2 * channels, pieces[piece]); });
  return partials;
}

/// `result` is a new tensor, or undefined. A large one would not stay in the cache, and bypassing
/// that saves reading each line before it is written.
Output output_to(Tensor& result) {
  if (!result.defined()) return {nullptr, false};
  constexpr size_t least_bytes = size_t{8} << 20;
  return {result.mutable_data<float>(),
          result.nbytes() >= least_bytes && result.size(1) % max_lanes == 0};
}

/// The normalisation in the kernels' terms.
class Affine {
 public:
  explicit Affine(const Normalization& normalization)
      : normalization_(normalization), inverse_deviation_(normalization.weight.numel()) {
    const auto* variance = normalization.moments.variance.data<float>();
    for (size_t c = 0; c < inverse_deviation_.size(); ++c) {
      inverse_deviation_[c] =
          static_cast<float>(1 / std::sqrt(variance[c] + normalization.epsilon));
    }
  }

  ChannelAffine view() const {
    return {normalization_.weight.numel(), normalization_.moments.mean.data<float>(),
            inverse_deviation_.data(), normalization_.weight.data<float>(),
            normalization_.bias.data<float>()};
  }

 private:
  const Normalization& normalization_;
  std::vector<float> inverse_deviation_;
};

/// The ReLU's mask is its output. Computing that again is faster than reading it, but a 16-bit
/// output may have been rounded to zero.
bool can_recompute_output(const BatchNormBackward& pass) {
  return !pass.had_residual && pass.input.dtype() == DType::float32;
}

/// The operands of a backward stage, in float32.
class WideBackward {
 public:
  explicit WideBackward(const BatchNormBackward& pass)
      : grad_(widened(rounds_sum(pass) ? pass.grad + pass.addend : pass.grad)),
        addend_(rounds_sum(pass) ? Tensor() : pass.addend),
        input_(widened(pass.input)),
        relu_(pass.relu_mask.defined()),
        relu_output_(can_recompute_output(pass) ? Tensor() : widened(pass.relu_mask)),
        affine_(pass.normalization) {}

  NormalizeBackward view() const {
    return {grad_.data<float>(),        data_or_null(addend_), input_.data<float>(), relu_,
            data_or_null(relu_output_), affine_.view()};
  }

 private:
  static bool rounds_sum(const BatchNormBackward& pass) {
    return pass.addend.defined() && pass.addend.dtype() != DType::float32;
  }

  Tensor grad_;
  Tensor addend_;
  Tensor input_;
  bool relu_;
  Tensor relu_output_;
  Affine affine_;
};

void move_towards(Tensor& running, const Tensor& current, float unbias, double momentum) {
  if (!running.defined()) return;
  const auto kept = static_cast<float>(1 - momentum);
  const auto taken = static_cast<float>(momentum);
  auto* values = running.mutable_data<float>();
  const auto* targets = current.data<float>();
  for (int64_t c = 0; c < running.numel(); ++c) {
    values[c] = values[c] * kept + taken * (targets[c] * unbias);
  }
}

void update_running(RunningUpdate& running, const BatchNormForward& pass) {
  const ChannelMoments& batch = pass.normalization.moments;
  const int64_t rows = pixel_count(pass.input);
  const float count = running.count.defined() ? running.count.item() : static_cast<float>(rows);
  move_towards(running.moments.mean, batch.mean, 1, running.momentum);
  move_towards(running.moments.variance, batch.variance, count / std::max(count - 1, 1.0F),
               running.momentum);
  if (running.batches.defined()) ++*running.batches.mutable_data<int64_t>();
}

}  // namespace

void CpuBackend::channel_moments(ChannelMoments& out, const Tensor& input) {
  const Tensor wide = widened(input);
  const int64_t channels = input.size(1);
  const Tensor partials = partial_sums(input, [&](float* results, Range rows) {
    kernels().moments(results, wide.data<float>(), channels, rows);
  });

  // Chan's rule merges means and squared deviations without the cancellation of E[x^2] - E[x]^2.
  const Pieces pieces = row_pieces(input);
  std::vector<double> mean(channels);
  std::vector<double> squares(channels);
  for (int64_t piece = 0; piece < pieces.count(); ++piece) {
    const float* partial = partials.data<float>() + piece * 2 * channels;
    const Range rows = pieces[piece];
    const double share = static_cast<double>(rows.size()) / static_cast<double>(rows.end);
    const double weight = static_cast<double>(rows.begin) * share;
    for (int64_t c = 0; c < channels; ++c) {
      const double shift = partial[c] - mean[c];
      mean[c] += shift * share;
      squares[c] += partial[channels + c] + shift * shift * weight;
    }
  }
  const auto count = static_cast<double>(pieces.whole.size());
  std::ranges::copy(mean, out.mean.mutable_data<float>());
  std::ranges::transform(squares, out.variance.mutable_data<float>(),
                         [count](double sum) { return static_cast<float>(sum / count); });
}

void CpuBackend::batch_norm(Normalized& out, RunningUpdate& running, const BatchNormForward& pass) {
  const Tensor wide_input = widened(pass.input);
  const Tensor wide_residual = widened(pass.residual);
  const Affine affine(pass.normalization);
  compute_as(DType::float32, out.values, [&](Tensor& result) {
    const Normalize job{output_to(result), wide_input.data<float>(), data_or_null(wide_residual),
                        pass.relu, affine.view()};
    parallel_for(row_pieces(pass.input), [&](Range rows) { kernels().normalize(job, rows); });
  });
  if (pass.relu && pass.has_backward) out.relu_mask = out.values;
  update_running(running, pass);
}

void CpuBackend::batch_norm_backward(BatchNormGrads& out, const BatchNormBackward& pass) {
  const WideBackward wide(pass);
  NormalizeBackward operands = wide.view();
  // An undefined tensor counts as float32, so an unwanted residual gradient passes through as is.
  const bool is_wide = out.residual.dtype() == DType::float32;
  Tensor residual = is_wide ? out.residual : internal::empty_like(out.residual, DType::float32);
  const Output residual_grad = output_to(residual);
  const Tensor partials = partial_sums(pass.input, [&](float* results, Range rows) {
    kernels().normalize_grad_sums(results, residual_grad, operands, rows);
  });
  if (!is_wide) out.residual.copy_from(residual);
  if (residual.defined()) {
    // It has the addend and the ReLU in it, so the second pass need not read those again.
    operands = {.grad = residual_grad.first, .input = operands.input, .affine = operands.affine};
  }

  const int64_t channels = pass.input.size(1);
  Tensor sums = Tensor::empty({1, 2 * channels});
  reduce(sums, ReduceOp::sum, partials.reshape({1, -1, 2 * channels}));
  std::copy_n(sums.data<float>(), channels, out.bias.mutable_data<float>());
  std::copy_n(sums.data<float>() + channels, channels, out.weight.mutable_data<float>());

  const Tensor grad_means = pass.means_of ? pass.means_of(out.bias, out.weight)
                                          : sums / Tensor::full({}, pixel_count(pass.input));
  compute_as(DType::float32, out.input, [&](Tensor& input) {
    const Output input_grad = output_to(input);
    parallel_for(row_pieces(pass.input), [&](Range rows) {
      kernels().normalize_input_grads(input_grad, operands, grad_means.data<float>(), rows);
    });
  });
}

}  // namespace lockstep::cpu
