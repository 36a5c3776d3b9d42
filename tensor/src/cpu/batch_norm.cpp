#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

// A batch is a matrix with a row for each pixel and a column for each channel. Sums over it are
// taken in float over a few rows, and those partial sums are added in double, in order.
namespace lockstep::cpu {
namespace {

Pieces row_pieces(const Tensor& batch) {
  const int64_t channels = batch.size(1);
  return {batch.numel() / channels, std::clamp<int64_t>(elements_per_task / channels, 64, 512)};
}

/// Has sum(two rows of results, rows) fill a [pieces, 2, C] tensor.
template <typename Sum>
Tensor partial_sums(const Tensor& batch, const Sum& sum) {
  const Pieces pieces = row_pieces(batch);
  const int64_t channels = batch.size(1);
  Tensor partials = Tensor::empty({pieces.count(), 2, channels});
  auto* first = partials.mutable_data<float>();
  parallel_for(pieces.count(),
               [&](int64_t piece) { sum(first + piece * 2 * channels, pieces[piece]); });
  return partials;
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

/// That is faster than reading it. A 16-bit output may have been rounded to zero.
bool can_recompute_output(const BatchNormBackward& pass) {
  return !pass.had_residual && pass.input.dtype() == DType::float32;
}

/// The operands of a backward stage, in float32.
class WideBackward {
 public:
  explicit WideBackward(const BatchNormBackward& pass)
      : grad_(widened(pass.grad)),
        input_(widened(pass.input)),
        relu_(pass.relu_output.defined()),
        relu_output_(can_recompute_output(pass) ? Tensor() : widened(pass.relu_output)),
        affine_(pass.normalization) {}

  NormalizeBackward view() const {
    return {grad_.data<float>(), input_.data<float>(), relu_, data_or_null(relu_output_),
            affine_.view()};
  }

 private:
  Tensor grad_;
  Tensor input_;
  bool relu_;
  Tensor relu_output_;
  Affine affine_;
};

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

void CpuBackend::batch_norm(Tensor& out, const Tensor& input, const Normalization& normalization,
                            const Tensor& residual, bool relu) {
  const Tensor wide_input = widened(input);
  const Tensor wide_residual = widened(residual);
  const Affine affine(normalization);
  compute_as(DType::float32, out, [&](Tensor& result) {
    const Normalize job{result.mutable_data<float>(), wide_input.data<float>(),
                        data_or_null(wide_residual), relu, affine.view()};
    parallel_for(row_pieces(input), [&](Range rows) { kernels().normalize(job, rows); });
  });
}

void CpuBackend::update_running_moment(Tensor& running, const Tensor& current, const Tensor& count,
                                       double momentum) {
  const float unbias = count.defined() ? count.item() / std::max(count.item() - 1, 1.0F) : 1;
  const auto kept = static_cast<float>(1 - momentum);
  const auto taken = static_cast<float>(momentum);
  auto* values = running.mutable_data<float>();
  const auto* targets = current.data<float>();
  for (int64_t c = 0; c < running.numel(); ++c) {
    values[c] = values[c] * kept + taken * (targets[c] * unbias);
  }
}

void CpuBackend::batch_norm_grad_sums(Tensor& out, const BatchNormBackward& pass) {
  const WideBackward wide(pass);
  const Tensor partials = partial_sums(pass.input, [&](float* results, Range rows) {
    kernels().normalize_grad_sums(results, wide.view(), rows);
  });
  Tensor row = out.reshape({1, out.numel()});
  reduce(row, ReduceOp::sum, partials.reshape({1, -1, out.numel()}));
}

void CpuBackend::batch_norm_input_grads(BatchNormInputGrads& out, const BatchNormBackward& pass,
                                        const Tensor& grad_means) {
  const WideBackward wide(pass);
  // An undefined tensor counts as float32, so an unwanted residual gradient passes through as is.
  compute_as(DType::float32, out.residual, [&](Tensor& residual) {
    compute_as(DType::float32, out.input, [&](Tensor& input) {
      auto* input_grad = input.mutable_data<float>();
      auto* residual_grad = residual.defined() ? residual.mutable_data<float>() : nullptr;
      parallel_for(row_pieces(pass.input), [&](Range rows) {
        kernels().normalize_input_grads(input_grad, residual_grad, wide.view(),
                                        grad_means.data<float>(), rows);
      });
    });
  });
}

}  // namespace lockstep::cpu
