// A solution of exercise 2. Ranks that start equal and apply equal gradients stay equal.

#include "course.h"

namespace course {

void broadcast_state(nn::Module& model, dist::ProcessGroup& group) {
  // These tensors share the model's memory, and come in the same order on every rank.
  for (const auto& [name, tensor] : model.state_dict()) group.broadcast(tensor, 0).wait();
}

void average_gradients(nn::Module& model, dist::ProcessGroup& group) {
  for (Variable& parameter : model.parameters()) {
    if (!parameter.requires_grad()) continue;
    // Another rank may have used it, and will then wait for this rank's term.
    if (!parameter.grad().defined()) parameter.set_grad(Tensor::zeros_like(parameter.value()));
    group.all_reduce(parameter.grad(), dist::ReduceOp::average).wait();
  }
}

}  // namespace course
