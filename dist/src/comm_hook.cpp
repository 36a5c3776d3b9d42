#include "lockstep/dist/comm_hook.h"

#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"

#include "bucket.h"
#include "tree.h"

namespace lockstep::dist {

using internal::RankRange;
using lockstep::internal::require;

namespace {

RankRange own_range(const GradBucket& bucket) {
  const ProcessGroup& group = bucket.group();
  return internal::virtual_ranks_of(group.rank(), group.size(), bucket.virtual_ranks());
}

}  // namespace

int GradBucket::index() const {
  return bucket_->index;
}

bool GradBucket::is_last() const {
  return bucket_->is_last;
}

Tensor GradBucket::buffer() const {
  return bucket_->buffer;
}

const std::vector<Tensor>& GradBucket::gradients() const {
  return bucket_->gradients;
}

const std::vector<nn::NamedVariable>& GradBucket::parameters() const {
  return bucket_->parameters;
}

ProcessGroup& GradBucket::group() const {
  return *bucket_->group;
}

int GradBucket::virtual_ranks() const {
  return bucket_->virtual_ranks;
}

bool GradBucket::is_last_virtual_rank() const {
  return virtual_rank_ + 1 == own_range(*this).end;
}

void CommHook::load_state_dict(const StateDict& state) {
  if (state.empty()) return;
  lockstep::internal::reject("load_state_dict: the communication hook has no state, but got {}",
                             state.begin()->first);
}

Work VirtualRankAverage::add(const GradBucket& bucket, Tensor term) {
  // Sums that are left over are those of an abandoned step.
  if (bucket.virtual_rank() == own_range(bucket).begin) partial_sums_.clear();
  const int expected = partial_sums_.empty() ? own_range(bucket).begin : partial_sums_.back().end;
  require(bucket.virtual_rank() == expected,
          "VirtualRankAverage: expected the term of virtual rank {}, but got that of {}", expected,
          bucket.virtual_rank());
  require(term.defined() && term.is_dense() && is_floating(term.dtype()),
          "VirtualRankAverage: a term must be a dense floating-point tensor");
  if (!partial_sums_.empty()) {
    const Tensor& earlier = partial_sums_.back().sum;
    require(term.dtype() == earlier.dtype() && lockstep::internal::same_layout(term, earlier),
            "VirtualRankAverage: expected {}{} with strides {}, but got {}{} with strides {}",
            earlier.dtype(), earlier.shape(), earlier.strides(), term.dtype(), term.shape(),
            term.strides());
  }

  const bool is_last = bucket.is_last_virtual_rank();
  PartialSum newest{expected, expected + 1, term};
  for (; !partial_sums_.empty(); partial_sums_.pop_back()) {
    PartialSum& left = partial_sums_.back();
    if (!internal::are_siblings({left.begin, left.end}, {newest.begin, newest.end},
                                bucket.virtual_ranks())) {
      break;
    }
    // a + b has the bits of b + a, so the sum can go where it is needed.
    newest.sum = is_last ? term += left.sum : left.sum += newest.sum;
    newest.begin = left.begin;
  }
  if (!is_last) {
    if (newest.begin == expected) newest.sum = term.clone();
    partial_sums_.push_back(std::move(newest));
    return {};
  }

  Operation average{.kind = Operation::Kind::all_reduce,
                    .tensor = std::move(term),
                    .reduce_op = ReduceOp::average,
                    .label = fmt::format("bucket {}", bucket.index())};
  if (bucket.virtual_ranks() > bucket.group().size())
    average.virtual_ranks = bucket.virtual_ranks();
  for (const PartialSum& earlier : std::exchange(partial_sums_, {}))
    average.earlier_terms.push_back(earlier.sum);
  return bucket.group().start(average);
}

Work AllReduceHook::run(const GradBucket& bucket) {
  if (bucket.index() >= std::ssize(averages_)) averages_.resize(bucket.index() + 1);
  return averages_[bucket.index()].add(bucket, bucket.bucket_->payload);
}

}  // namespace lockstep::dist
