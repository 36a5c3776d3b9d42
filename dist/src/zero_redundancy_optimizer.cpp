#include "lockstep/dist/zero_redundancy_optimizer.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <string>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/internal/training_ops.h"

namespace lockstep::dist {

using lockstep::internal::require;
using lockstep::internal::TensorAccess;

namespace {

/// A GPU takes four elements at a time. Cuts between such packs leave each on its usual code.
constexpr int64_t elements_per_pack = 4;
/// Of all ranks together. It bounds the memory that gathering takes.
constexpr int64_t most_elements_per_gather = int64_t{4} << 20;

int64_t in_whole_packs(int64_t count) {
  return (count + elements_per_pack - 1) / elements_per_pack * elements_per_pack;
}

/// A view of a dense tensor's elements, in the order of memory.
Tensor elements_of(const Tensor& dense, int64_t first, int64_t count) {
  return dense.as_strided({count}, {1}, count > 0 ? first : 0);
}

/// The 3 of "3.exp_avg", or `count` if the name is not that of any of so many parameters.
size_t parameter_named_in(const std::string& name, size_t count) {
  size_t number = count;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return std::min(number, count);
}

/// The others are counters, of which every rank keeps all.
bool has_an_element_for_each(const Tensor& state) {
  return is_floating(state.dtype());
}

Tensor host_tensor_like(const Tensor& value) {
  return TensorAccess::allocate(value.shape(), value.strides(), value.dtype(), Device::cpu());
}

}  // namespace

ZeroRedundancyOptimizer::ZeroRedundancyOptimizer(std::vector<nn::ParameterGroup> groups,
                                                 ProcessGroup& group, const Factory& make)
    : Optimizer(std::move(groups), 0), group_(group), shards_(parameters().size()) {
  const std::unique_ptr<nn::Optimizer> unsharded = make ? make(parameter_groups()) : nullptr;
  // Frozen parameters have no state, and would leave the ranks' shares of the others uneven.
  for (const bool is_trainable : {true, false}) {
    std::vector<size_t> whole;
    std::vector<size_t> divisible;
    for (size_t i = 0; i < parameters().size(); ++i) {
      if (parameters()[i].requires_grad() != is_trainable) continue;
      (unsharded && unsharded->needs_whole(i) ? whole : divisible).push_back(i);
    }
    cut_into_ranges(divisible);
    deal_whole(whole);
  }

  std::vector<nn::ParameterGroup> own = parameter_groups();
  std::vector<Variable> parts;
  for (nn::ParameterGroup& one : own) {
    for (Variable& parameter : one.parameters) {
      parameter = Variable::parameter(own_part(parameter.value(), parts.size()));
      parts.push_back(parameter);
    }
  }
  if (make) local_ = make(own);
  require(local_ != nullptr && std::ranges::equal(local_->parameters(), parts, &Variable::is_same),
          "ZeroRedundancyOptimizer: the factory must make an optimiser of the groups that it gets");
  set_lr(local_->lr());
  pass_lr_to(*local_);
}

void ZeroRedundancyOptimizer::cut_into_ranges(const std::vector<size_t>& members) {
  Partition& partition = partitions_.emplace_back(Partition{.parameters = members});
  int64_t total = 0;
  for (const size_t i : members) {
    partition.offsets.push_back(total);
    total += in_whole_packs(parameters()[i].shape().numel());
  }
  partition.per_rank = in_whole_packs((total + group_.size() - 1) / group_.size());

  for (size_t member = 0; const size_t i : partition.parameters) {
    const int64_t size = parameters()[i].shape().numel();
    const int64_t begin = group_.rank() * partition.per_rank - partition.offsets[member++];
    const int64_t first = std::clamp<int64_t>(begin, 0, size);
    shards_[i] = {first, std::clamp<int64_t>(begin + partition.per_rank, 0, size) - first};
  }
}

/// From the largest down, each goes to the rank that has least so far.
void ZeroRedundancyOptimizer::deal_whole(std::vector<size_t> members) {
  const auto size_of = [&](size_t i) { return parameters()[i].shape().numel(); };
  std::ranges::sort(members, {}, [&](size_t i) { return std::pair(-size_of(i), i); });
  std::vector<int64_t> loads(group_.size());
  std::map<std::pair<int64_t, int64_t>, size_t> by_rank_and_place;
  for (const size_t i : members) {
    const auto load = std::ranges::min_element(loads);
    const int64_t rank = load - loads.begin();
    by_rank_and_place[{rank, *load}] = i;
    *load += in_whole_packs(std::max<int64_t>(size_of(i), 1));
    if (rank == group_.rank()) shards_[i] = {.count = size_of(i), .keeps_shape = true};
  }

  Partition& partition = partitions_.emplace_back(Partition{.per_rank = std::ranges::max(loads)});
  for (const auto& [place, i] : by_rank_and_place) {
    partition.parameters.push_back(i);
    partition.offsets.push_back(place.first * partition.per_rank + place.second);
  }
}

Tensor ZeroRedundancyOptimizer::own_part(const Tensor& whole, size_t parameter) const {
  if (shards_[parameter].keeps_shape) return whole;
  return elements_of(whole, shards_[parameter].first, shards_[parameter].count);
}

void ZeroRedundancyOptimizer::step() {
  pass_gradients();
  local_->step();
  gather_parameters();
}

void ZeroRedundancyOptimizer::step_unless(const Tensor& skip) {
  pass_gradients();
  local_->step_unless(skip);
  gather_parameters();
}

/// A part's gradient is a view, which lasts from step to step.
void ZeroRedundancyOptimizer::pass_gradients() {
  for (size_t i = 0; i < parameters().size(); ++i) {
    Variable part = local_->parameters()[i];
    require(part.value().shares_storage_with(parameters()[i].value()),
            "ZeroRedundancyOptimizer: parameter {} has moved since it was made; make a new one", i);
    const Tensor whole = parameters()[i].grad();
    if (!whole.defined()) {
      part.zero_grad();
      continue;
    }
    const Tensor grad = own_part(whole, i);
    if (part.grad().defined() && TensorAccess::bytes(part.grad()) == TensorAccess::bytes(grad))
      continue;
    part.zero_grad();
    part.keep_grad_in(grad);
    part.set_grad(grad);
  }
}

void ZeroRedundancyOptimizer::gather_parameters() const {
  std::vector<Tensor> updated;
  for (const Variable& parameter : parameters())
    updated.push_back(parameter.grad().defined() ? parameter.value() : Tensor());
  for (const Partition& partition : partitions_) gather(partition, updated);
}

/// Completes the tensors, of which this rank has its own part. They are by parameter and in its
/// layout, and undefined for those that all ranks leave out.
void ZeroRedundancyOptimizer::gather(const Partition& partition,
                                     const std::vector<Tensor>& wholes) const {
  const auto any =
      std::ranges::find_if(partition.parameters, [&](size_t i) { return wholes[i].defined(); });
  if (group_.size() == 1 || any == partition.parameters.end()) return;
  const TensorOptions place{.device = wholes[*any].device()};

  std::vector<Tensor> parts;
  std::vector<Tensor> in_message;
  // Adds the two views of each part that lies in a rank's message.
  const auto match = [&](const Tensor& message, int rank, int64_t done) {
    const int64_t begin = rank * partition.per_rank + done;
    const int64_t end = begin + message.numel();
    auto offset = std::ranges::upper_bound(partition.offsets, begin) - 1;
    for (; offset != partition.offsets.end() && *offset < end; ++offset) {
      const Tensor& whole = wholes[partition.parameters[offset - partition.offsets.begin()]];
      const int64_t first = std::max(begin, *offset);
      const int64_t count = whole.defined() ? std::min(end, *offset + whole.numel()) - first : 0;
      if (count <= 0) continue;
      parts.push_back(elements_of(whole, first - *offset, count));
      in_message.push_back(elements_of(message, first - begin, count));
    }
  };

  const int64_t most = in_whole_packs(most_elements_per_gather / group_.size());
  for (int64_t done = 0; done < partition.per_rank; done += most) {
    const int64_t count = std::min(most, partition.per_rank - done);
    const Tensor own = Tensor::zeros({count}, place);
    match(own, group_.rank(), done);
    lockstep::internal::copy_each(in_message, parts);
    parts = in_message = {};

    const Tensor all = Tensor::empty({group_.size(), count}, place);
    group_
        .start({.kind = Operation::Kind::all_gather,
                .tensor = own,
                .gathered = all,
                .label = "optimizer shards"})
        .wait();
    for (int rank = 0; rank < group_.size(); ++rank) {
      if (rank != group_.rank()) match(all.select(0, rank), rank, done);
    }
    lockstep::internal::copy_each(parts, in_message);
    parts = in_message = {};
  }
}

/// Every rank has a part of each parameter, if only an empty one. So all have the same names.
StateDict ZeroRedundancyOptimizer::state_dict() const {
  StateDict all;
  std::map<std::string, std::vector<Tensor>> by_kind;
  for (const auto& [name, own] : local_->state_dict()) {
    const size_t i = parameter_named_in(name, parameters().size());
    if (i == parameters().size() || !has_an_element_for_each(own)) {
      all[name] = own.clone().to(Device::cpu());
      continue;
    }
    const Tensor& whole = all[name] = host_tensor_like(parameters()[i].value());
    own_part(whole, i).copy_from(own);
    by_kind.try_emplace(name.substr(name.find('.')), parameters().size()).first->second[i] = whole;
  }
  for (const auto& [kind, wholes] : by_kind) {
    for (const Partition& partition : partitions_) gather(partition, wholes);
  }
  return all;
}

void ZeroRedundancyOptimizer::load_state_dict(const StateDict& state) {
  StateDict own = state;
  for (auto& [name, tensor] : own) {
    const size_t i = parameter_named_in(name, parameters().size());
    if (i == parameters().size() || !has_an_element_for_each(tensor)) continue;
    if (tensor.shape() != parameters()[i].shape()) {
      lockstep::internal::reject("optimizer: {} has the shape {}, but must have {}", name,
                                 tensor.shape(), parameters()[i].shape());
    }
    tensor = own_part(host_tensor_like(parameters()[i].value()).copy_from(tensor), i).clone();
  }
  local_->load_state_dict(own);
}

}  // namespace lockstep::dist
