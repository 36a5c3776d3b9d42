#include "loop/step_graph.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"

#include "loop/agreement.h"

namespace lockstep::train {
namespace {

/// A graph holds the inputs of all its batches at once.
constexpr int64_t most_batches_in_graph = 64;
constexpr int most_starts_in_epoch = 3;
/// Two to warm up, two to check, and one that gains something.
constexpr int64_t fewest_steps_in_epoch = 5;

/// Empty if nothing stands in the way.
std::string why_no_graph(const Task& task, const Options& options, const Plan& plan,
                         const dist::Membership& self) {
  if (options.no_cuda_graph) return "of --no-cuda-graph";
  if (!task.capturable) return "the task does not set `capturable`";
  if (self.size > 1 && self.backend != dist::Backend::nccl)
    return "Gloo makes the host wait for each gradient";
  if (self.size > 1 && options.sync_bn) return "--sync-bn waits for the other ranks in each layer";
  if (options.explain) return "--explain times the parts of each step";
  if ((plan.virtual_ranks + self.size - 1) / self.size * options.accumulate > most_batches_in_graph)
    return fmt::format("a rank has more than {} batches in a step", most_batches_in_graph);
  if (plan.samples_per_epoch / plan.samples_per_step < fewest_steps_in_epoch)
    return fmt::format("an epoch has fewer than {} full steps", fewest_steps_in_epoch);
  return {};
}

std::vector<Tensor> copies_on_host(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> copies;
  copies.reserve(tensors.size());
  for (const Tensor& tensor : tensors) copies.push_back(tensor.to(Device::cpu()));
  return copies;
}

bool has_same_bytes(const Tensor& a, const Tensor& b) {
  return std::memcmp(a.data<uint8_t>(), b.data<uint8_t>(), a.nbytes()) == 0;
}

}  // namespace

bool uses_cuda_graph(const Task& task, const Options& options, const Plan& plan,
                     const dist::Membership& self) {
  return self.device != Device::cpu() && why_no_graph(task, options, plan, self).empty();
}

std::vector<std::string> notes_on_cuda_graph(const Task& task, const Options& options,
                                             const Plan& plan, const dist::Membership& self) {
  if (self.device == Device::cpu() || options.evaluate) {
    if (!options.no_cuda_graph) return {};
    return {"only training on a GPU has a CUDA graph for --no-cuda-graph to turn off"};
  }
  if (const std::string cause = why_no_graph(task, options, plan, self); !cause.empty())
    return {"steps run eagerly, not as a CUDA graph, because " + cause};
  std::vector<std::string> notes = {"after a warm-up, steps are replayed as a CUDA graph"};
  if (options.no_deterministic) notes.back() += ", unchecked because of --no-deterministic";
  if (plan.samples_per_epoch % plan.samples_per_step != 0)
    notes.emplace_back("each epoch's last step runs eagerly, because it is short");
  if (options.trace) notes.emplace_back("the steps of --trace run eagerly, to be timed in parts");
  return notes;
}

StepGraph::StepGraph(dist::DistributedDataParallel& model, dist::ProcessGroup& group,
                     Console& console)
    : model_(model), group_(group), console_(console), parameters_(model.module().parameters()) {
  model.module().for_each_module(
      [&](const std::string& /*path*/, nn::Module& part) { modules_.push_back(&part); });
}

void StepGraph::reset() {
  drop_graph();
  stage_ = Stage::first_warm_up;
  starts_since_reset_ = 0;
}

void StepGraph::run(const Step& step) {
  if (!step.may_replay) return run_eagerly(step);
  if (stage_ != Stage::replay) return settle(step);
  if (graph_ && signature_of(step) == signature_) return replay(step);
  if (graph_ && !std::exchange(has_noted_misfit_, true)) {
    console_.print(fmt::format(
        "note: step {} runs eagerly, like any that differs from the CUDA graph's in a shape, in a "
        "module's mode or in what is frozen",
        step.number + 1));
  }
  run_eagerly(step);
}

/// A check makes a step's collectives twice, so the ranks go through the stages together.
void StepGraph::settle(const Step& step) {
  const auto on_any_rank = [&](bool holds) {
    return largest_on_any_rank(group_, int64_t{holds}) > 0;
  };
  give_up_on_any_problem();
  if (!has_given_up_ && on_any_rank(signature_of(step) != signature_)) start_again(step);
  if (has_given_up_) return run_eagerly(step);

  switch (stage_) {
    case Stage::first_warm_up:  // It makes the plans, and the state that later steps update.
      stage_ = Stage::second_warm_up;
      return run_eagerly(step);
    case Stage::second_warm_up:
      stage_ = Stage::capture;
      graph_ = internal::make_graph(group_.device());
      return run_as_if_captured(step);
    case Stage::capture:
      capture(step);
      if (has_given_up_) return run_eagerly(step);
      if (!cuda::deterministic() || !on_any_rank(signature_ != checked_signature_)) break;
      stage_ = Stage::second_check;
      return check(step);
    case Stage::second_check:
      stage_ = Stage::replay;
      checked_signature_ = signature_;
      return check(step);
    case Stage::replay: break;
  }
  stage_ = Stage::replay;
  replay(step);
}

void StepGraph::start_again(const Step& step) {
  drop_graph();
  signature_ = signature_of(step);
  stage_ = Stage::first_warm_up;
  has_given_up_ = ++starts_since_reset_ > most_starts_in_epoch;
  if (has_given_up_)
    console_.print("note: steps run eagerly, not as a CUDA graph, because their shapes vary");
}

void StepGraph::drop_graph() {
  graph_.reset();
  inputs_.clear();
  signature_.clear();
}

void StepGraph::capture(const Step& step) {
  try {
    for (const internal::RawBatch& batch : step.batches)
      std::ranges::transform(batch.inputs, std::back_inserter(inputs_.emplace_back()),
                             Tensor::empty_like);
    graph_->capture(
        [&] { step.compute([&](int64_t i) { return step.batches[i].finish(inputs_[i]); }); });
  } catch (const std::exception& error) {
    dist::internal::abandon_step(model_);
    problem_ = fmt::format("its capture failed: {}", error.what());
  }
  give_up_on_any_problem();
}

/// The eager step comes second, so that its results stand.
void StepGraph::check(const Step& step) {
  std::vector<Tensor> outputs = graph_->outputs();
  for (const std::vector<Tensor>& batch : inputs_) {
    for (const Tensor& input : batch)
      std::erase_if(outputs, [&](const Tensor& one) { return one.shares_storage_with(input); });
  }
  const std::vector<Tensor> before = copies_on_host(outputs);
  replay(step);
  const std::vector<Tensor> replayed = copies_on_host(outputs);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].copy_from(before[i]);
  run_as_if_captured(step);
  if (!std::ranges::equal(replayed, copies_on_host(outputs), has_same_bytes))
    problem_ = fmt::format("its replay of step {} differs from the eager step", step.number + 1);
  give_up_on_any_problem();
}

void StepGraph::replay(const Step& step) {
  for (size_t batch = 0; batch < inputs_.size(); ++batch) {
    for (size_t i = 0; i < inputs_[batch].size(); ++i)
      inputs_[batch][i].copy_from(step.batches[batch].inputs[i]);
  }
  graph_->replay(step.number);
}

void StepGraph::run_eagerly(const Step& step) {
  const auto compute = [&] {
    step.compute([&](int64_t i) { return step.batches[i].finish(step.batches[i].inputs); });
  };
  if (!graph_) return compute();
  // Such as the optimiser's state for a parameter that was frozen until now.
  const bool has_left_tensor = !graph_->lend_memory_to(compute);
  if (has_left_tensor) drop_graph();
}

/// An eager step that must leave no new tensor behind, since a replay could not.
void StepGraph::run_as_if_captured(const Step& step) {
  run_eagerly(step);
  if (!graph_) problem_ = "the step makes a tensor that outlives it; update such state in place";
}

/// A collective.
void StepGraph::give_up_on_any_problem() {
  const std::vector<std::string> all = dist::all_gather_strings(group_, problem_);
  const auto first = std::ranges::find_if_not(all, &std::string::empty);
  if (first == all.end()) return;
  const bool is_everywhere = std::ranges::count(all, *first) == group_.size();
  console_.warn(fmt::format("training goes on eagerly, without a CUDA graph, because {}{}",
                            is_everywhere ? "" : fmt::format("on rank {} ", first - all.begin()),
                            *first));
  has_given_up_ = true;
  drop_graph();
}

/// What a graph is good for: the batches' forms, and the switches that callbacks commonly flip.
std::string StepGraph::signature_of(const Step& step) const {
  std::string signature;
  for (const internal::RawBatch& batch : step.batches) {
    signature += batch.recipe;
    for (const Tensor& input : batch.inputs)
      signature += fmt::format("{}{}{}", input.dtype(), input.shape(), input.strides());
  }
  for (const nn::Module* module : modules_) signature += module->is_training() ? 't' : 'e';
  for (const Variable& parameter : parameters_) signature += parameter.requires_grad() ? 'g' : '-';
  return signature;
}

}  // namespace lockstep::train
