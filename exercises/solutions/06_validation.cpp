// A solution of exercise 6. The world size decides who scores a batch, and nothing else.

#include "course.h"

namespace course {

Score validate(nn::Module& model, const data::TensorDataset& dataset, int64_t batch_size,
               dist::ProcessGroup& group) {
  broadcast_state(model, group);  // Each rank's batch norm has seen other samples.
  const bool was_training = model.is_training();
  model.eval();
  const NoGrad no_grad;

  // Each batch has its own element, which is 0 on all ranks but one. Adding 0 rounds nothing.
  const int64_t batches = (dataset.size() + batch_size - 1) / batch_size;
  const Tensor losses = Tensor::zeros({batches});
  Tensor correct = Tensor::zeros({}, {.dtype = DType::int64});
  for (int64_t batch = group.rank(); batch < batches; batch += group.size()) {
    const int64_t begin = batch * batch_size;
    const Tensor labels = dataset.labels().slice(0, begin, begin + batch_size);
    const Variable logits = model(dataset.images().slice(0, begin, begin + batch_size));
    const Variable loss = nn::cross_entropy(logits, labels, {.reduction = nn::Reduction::sum});
    losses.select(0, batch).copy_from(loss.value());
    correct += sum(equal(argmax(logits.value(), 1), labels));
  }
  // Outside the loop, because the ranks go through it different numbers of times.
  group.all_reduce(losses).wait();
  group.all_reduce(correct).wait();
  model.train(was_training);

  double total = 0;
  for (const float loss : losses.to_vector()) total += loss;
  return {.samples = dataset.size(),
          .correct = correct.item<int64_t>(),
          .loss = total / static_cast<double>(dataset.size())};
}

}  // namespace course
