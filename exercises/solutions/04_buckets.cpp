// A solution of exercise 4. A few large all-reduces pay the link's latency only a few times.

#include <algorithm>

#include "course.h"

namespace course {

std::vector<Bucket> plan_buckets(const nn::Module& model, int64_t bucket_bytes) {
  std::vector<Variable> parameters = model.parameters();
  std::ranges::reverse(parameters);  // Backward reaches the last layer first.

  std::vector<Bucket> buckets;
  int64_t filled = 0;
  for (const Variable& parameter : parameters) {
    if (!parameter.requires_grad()) continue;
    const auto bytes = static_cast<int64_t>(parameter.value().nbytes());
    if (buckets.empty() || filled + bytes > bucket_bytes) {
      buckets.emplace_back();
      filled = 0;
    }
    buckets.back().push_back(parameter);
    filled += bytes;
  }
  return buckets;
}

Tensor flatten_gradients(const Bucket& bucket) {
  std::vector<Tensor> pieces;
  for (const Variable& parameter : bucket) {
    const Tensor gradient =
        parameter.grad().defined() ? parameter.grad() : Tensor::zeros(parameter.shape());
    pieces.push_back(gradient.reshape({-1}));
  }
  return cat(pieces);
}

void unflatten_gradients(const Tensor& flat, const Bucket& bucket) {
  int64_t begin = 0;
  for (Variable parameter : bucket) {
    const int64_t end = begin + parameter.value().numel();
    // The piece takes the gradient's shape. The other way round, reshape() might give a copy.
    parameter.set_grad(flat.slice(0, begin, end).reshape(parameter.shape()));
    begin = end;
  }
}

void average_buckets(const std::vector<Bucket>& buckets, dist::ProcessGroup& group) {
  std::vector<Tensor> flats;
  std::vector<dist::Work> works;
  for (const Bucket& bucket : buckets) {
    flats.push_back(flatten_gradients(bucket));
    works.push_back(group.all_reduce(flats.back(), dist::ReduceOp::average));
  }
  for (size_t index = 0; index < buckets.size(); ++index) {
    works[index].wait();
    unflatten_gradients(flats[index], buckets[index]);
  }
}

}  // namespace course
