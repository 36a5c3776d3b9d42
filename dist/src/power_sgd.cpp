#include <string>
#include <utility>

#include "lockstep/dist/compression.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/internal/low_rank.h"
#include "lockstep/internal/training_ops.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "bucket.h"
#include "tree.h"

namespace lockstep::dist {

namespace ops = lockstep::internal;

namespace {

/// A view whose columns are in the order of memory. Undefined unless its factors would be less
/// than half its size, which is PyTorch's rule.
Tensor as_compressible_matrix(const Tensor& gradient, int64_t rank) {
  if (gradient.ndim() < 2 || gradient.numel() == 0) return {};
  const Tensor matrix = gradient.permute(ops::memory_order(gradient)).flatten(1);
  return rank <= (matrix.numel() - 1) / (2 * (matrix.size(0) + matrix.size(1))) ? matrix : Tensor();
}

/// It is drawn on the CPU, so that every device starts alike.
Tensor random_q(const std::string& name, const Tensor& matrix, const PowerSgdOptions& options) {
  Rng rng(options.seed);
  for (const char letter : name) rng = rng.fork(static_cast<unsigned char>(letter));
  const Tensor q = randn({options.rank, matrix.size(1)}, rng);
  ops::orthonormalize(q, {.vectors = q});
  return q.to(matrix.device());
}

/// A view of the next elements in the last dimension of `flat`, as a factor for each other index.
Tensor next_factor(const Tensor& flat, int64_t& offset, int64_t rank, int64_t length) {
  const int64_t first = std::exchange(offset, offset + rank * length);
  if (flat.ndim() == 1) return flat.as_strided({rank, length}, {length, 1}, first);
  return flat.as_strided({flat.size(0), rank, length}, {flat.size(1), length, 1}, first);
}

}  // namespace

/// A bucket takes two all-reduces. With M = gradient + error for each virtual rank, the first
/// averages P = M Q, and whatever is not compressed. The second averages Q = M^T P, for an
/// orthonormal P. Both factors are stored transposed.
class PowerSgdHook::CompressedBucket {
 public:
  struct Matrix {
    std::string name;
    Variable parameter;
    Tensor gradient;
    // The state between steps. Errors are by this process's virtual ranks.
    Tensor errors;
    Tensor warm_q;
    Tensor first_q;
    // One step's work. M is apart from the error, which must survive a step that is skipped.
    Tensor sums;
    Tensor p{};
    Tensor q{};
    Tensor own_qs{};  ///< Each virtual rank's term of `q`.
  };

  CompressedBucket(const internal::Bucket& bucket, const PowerSgdOptions& options)
      : group(*bucket.group),
        virtual_ranks(bucket.virtual_ranks),
        own(internal::virtual_ranks_of(group.rank(), group.size(), virtual_ranks)),
        buffer(bucket.buffer) {
    for (size_t i = 0; i < bucket.parameters.size(); ++i) {
      const auto& [name, parameter] = bucket.parameters[i];
      const Tensor gradient = as_compressible_matrix(bucket.gradients[i], options.rank);
      if (!gradient.defined()) {
        whole_.push_back(bucket.gradients[i]);
        continue;
      }
      const Tensor errors = Tensor::zeros({own.end - own.begin, gradient.size(0), gradient.size(1)},
                                          {.device = buffer.device()});
      const Tensor q = random_q(name, gradient, options);
      matrices.push_back(
          {name, parameter, gradient, errors, q.clone(), q, Tensor::empty_like(errors)});
    }
    lay_out_messages(options.rank);
  }

  /// For each virtual rank in turn. The last starts the first all-reduce.
  void start_p(const GradBucket& bucket, const Tensor& loss_scale) {
    const int slot = bucket.virtual_rank() - own.begin;
    if (slot == 0) handles_.clear();
    handles_.push_back(bucket);
    ops::copy_each(whole_in_message_, whole_);
    if (!matrices.empty()) used_.fill(1);
    for (int64_t i = 0; const Matrix& matrix : matrices) {
      ops::project_rows(matrix.p, matrix.sums.select(0, slot),
                        {matrix.gradient, matrix.errors.select(0, slot), loss_scale},
                        matrix.warm_q);
      if (!matrix.parameter.grad().defined()) used_.select(0, i).fill(0);
      ++i;
    }
    under_way_ = average_.add(bucket, p_message_);
    stage_ = Stage::averaging_p;
  }

  /// Waits for the first all-reduce and starts the second, unless that is done.
  void start_q() {
    if (stage_ != Stage::averaging_p) return;
    stage_ = Stage::averaging_q;
    if (matrices.empty()) return;
    std::exchange(under_way_, {}).wait();
    for (const Matrix& matrix : matrices) ops::orthonormalize(matrix.p, {.vectors = matrix.p});
    for (int slot = 0; const GradBucket& handle : handles_) {
      for (const Matrix& matrix : matrices)
        ops::project_columns(matrix.own_qs.select(0, slot), matrix.sums.select(0, slot), matrix.p);
      q_message_.copy_from(own_q_messages_.select(0, slot++));
      under_way_ = average_.add(handle, q_message_);
    }
  }

  /// Leaves the averaged gradients in the bucket.
  void decompress(const Tensor& loss_scale) {
    start_q();
    std::exchange(under_way_, {}).wait();
    ops::copy_each(whole_, whole_in_message_);
    for (const Matrix& matrix : matrices)
      ops::low_rank_product(matrix.gradient, {.p = matrix.p, .q = matrix.q, .scale = loss_scale});
  }

  /// Any gradient that is not finite shows in these, on every rank.
  void add_messages_to(std::vector<Tensor>& all) const {
    all.push_back(p_message_);
    if (!matrices.empty()) all.push_back(q_message_);
  }

  void update_state(const Tensor& is_finite) {
    if (matrices.empty()) return;
    const Tensor conditions = greater(used_ * is_finite, 0);
    for (int64_t i = 0; const Matrix& matrix : matrices) {
      const Tensor condition = conditions.select(0, i++);
      for (int slot = 0; slot < own.end - own.begin; ++slot) {
        ops::low_rank_product(matrix.errors.select(0, slot),
                              {.p = matrix.p,
                               .q = matrix.own_qs.select(0, slot),
                               .minuend = matrix.sums.select(0, slot),
                               .condition = condition});
      }
      // This changes no later P, but keeps Q from underflowing. A vector that has become zero
      // would stay so for good, and starts again.
      ops::orthonormalize(matrix.warm_q, {matrix.q, matrix.first_q, condition});
    }
  }

  ProcessGroup& group;
  int virtual_ranks;
  internal::RankRange own;
  Tensor buffer;
  std::vector<Matrix> matrices;

 private:
  enum class Stage { averaging_p, averaging_q };

  void lay_out_messages(int64_t rank) {
    int64_t p_size = std::ssize(matrices);
    int64_t q_size = 0;
    for (const Tensor& gradient : whole_) p_size += gradient.numel();
    for (const Matrix& matrix : matrices) {
      p_size += rank * matrix.gradient.size(0);
      q_size += rank * matrix.gradient.size(1);
    }
    const TensorOptions place{.device = buffer.device()};
    p_message_ = Tensor::zeros({p_size}, place);
    q_message_ = Tensor::zeros({q_size}, place);
    own_q_messages_ = Tensor::zeros({own.end - own.begin, q_size}, place);

    int64_t p_offset = 0;
    int64_t q_offset = 0;
    int64_t own_q_offset = 0;
    for (Matrix& matrix : matrices) {
      matrix.p = next_factor(p_message_, p_offset, rank, matrix.gradient.size(0));
      matrix.q = next_factor(q_message_, q_offset, rank, matrix.gradient.size(1));
      matrix.own_qs = next_factor(own_q_messages_, own_q_offset, rank, matrix.gradient.size(1));
    }
    for (const Tensor& gradient : whole_) {
      whole_in_message_.push_back(
          p_message_.as_strided(gradient.shape(), gradient.strides(), p_offset));
      p_offset += gradient.numel();
    }
    used_ = p_message_.slice(0, p_offset, p_size);
  }

  std::vector<Tensor> whole_;  ///< The gradients that are not compressed.
  Tensor p_message_;
  Tensor q_message_;
  Tensor own_q_messages_;
  // Parts of `p_message_`.
  std::vector<Tensor> whole_in_message_;
  Tensor used_;  ///< For each matrix, the share of the virtual ranks that used it.

  std::vector<GradBucket> handles_;
  VirtualRankAverage average_;
  Stage stage_ = Stage::averaging_q;
  Work under_way_;
};

PowerSgdHook::PowerSgdHook(const DistributedDataParallel& ddp, const PowerSgdOptions& options) {
  ops::require(options.rank >= 1, "PowerSgdHook: the rank must be at least 1, but is {}",
               options.rank);
  if (options.loss_scaler != nullptr) loss_scale_ = options.loss_scaler->state_dict().at("scale");
  for (const internal::Bucket& bucket : internal::buckets_of(ddp))
    buckets_.push_back(std::make_unique<CompressedBucket>(bucket, options));
}

PowerSgdHook::~PowerSgdHook() = default;

Work PowerSgdHook::run(const GradBucket& bucket) {
  const int index = bucket.index();
  ops::require(
      index < std::ssize(buckets_) && buckets_[index]->buffer.shares_storage_with(bucket.buffer()),
      "PowerSgdHook: it was made for another DistributedDataParallel");
  buckets_[index]->start_p(bucket, loss_scale_);
  if (!bucket.is_last_virtual_rank()) return {};
  // Q is the larger factor of a convolution, so backward should hide it too. The bucket before has
  // had time for its P, and if not, the link has this bucket's to go on with.
  if (index > 0) buckets_[index - 1]->start_q();
  return Work([this, bucket] {
    buckets_[bucket.index()]->decompress(loss_scale_);
    if (bucket.is_last()) end_step();
  });
}

/// Only now is it known whether a loss scaler will skip the step.
void PowerSgdHook::end_step() {
  std::vector<Tensor> messages;
  for (const auto& bucket : buckets_) bucket->add_messages_to(messages);
  const Tensor one = Tensor::ones({}, {.device = messages.front().device()});
  const Tensor is_finite = equal(ops::unscale(messages, one), 0);
  for (const auto& bucket : buckets_) bucket->update_state(is_finite);
}

StateDict PowerSgdHook::state_dict() const {
  StateDict state;
  for (const auto& bucket : buckets_) {
    ProcessGroup& group = bucket->group;
    for (const auto& matrix : bucket->matrices) {
      if (group.rank() != 0) {
        group.send(matrix.errors.to(Device::cpu()), 0).wait();
        continue;
      }
      const Tensor all =
          Tensor::empty({bucket->virtual_ranks, matrix.errors.size(1), matrix.errors.size(2)});
      for (int rank = 0; rank < group.size(); ++rank) {
        const auto [begin, end] =
            internal::virtual_ranks_of(rank, group.size(), bucket->virtual_ranks);
        if (rank == 0) {
          all.slice(0, begin, end).copy_from(matrix.errors);
        } else {
          group.receive(all.slice(0, begin, end), rank).wait();
        }
      }
      state[matrix.name + ".error"] = all;
      state[matrix.name + ".q"] = matrix.warm_q.clone().to(Device::cpu());
    }
  }
  return state;
}

void PowerSgdHook::load_state_dict(const StateDict& state) {
  StateDict unused = state;
  const auto take = [&](const std::string& name, const Shape& shape) {
    const auto entry = unused.extract(name);
    if (!entry) ops::reject("PowerSgdHook: the state has no {}", name);
    if (entry.mapped().shape() != shape) {
      ops::reject("PowerSgdHook: {} has the shape {}, but must have {}", name,
                  entry.mapped().shape(), shape);
    }
    return entry.mapped();
  };
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const auto& bucket : buckets_) {
    for (const auto& matrix : bucket->matrices) {
      const Tensor all = take(matrix.name + ".error", {bucket->virtual_ranks, matrix.errors.size(1),
                                                       matrix.errors.size(2)});
      copies.emplace_back(matrix.errors, all.slice(0, bucket->own.begin, bucket->own.end));
      copies.emplace_back(matrix.warm_q, take(matrix.name + ".q", matrix.warm_q.shape()));
    }
  }
  if (!unused.empty()) ops::reject("PowerSgdHook: it has no state {}", unused.begin()->first);
  for (auto& [target, source] : copies) target.copy_from(source);
}

}  // namespace lockstep::dist
