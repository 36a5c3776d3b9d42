#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lockstep/dist/ddp.h"
#include "lockstep/dist/trace.h"
#include "lockstep/nn/loss_scaler.h"
#include "lockstep/nn/schedule.h"
#include "lockstep/train/task.h"

#include "checkpoint/format.h"
#include "loop/loss_meter.h"
#include "loop/model_ema.h"
#include "loop/step_graph.h"

namespace lockstep::train {

dist::DdpOptions ddp_options(const Options& options);

data::LoaderOptions loader_options(const Options& options, const Data& data, data::Split split,
                                   Device device);

/// The task's loss of a batch, as float32. Throws unless there is one for each sample.
Variable losses_of(const Task& task, nn::Module& model, const data::Batch& batch, Rng& rng,
                   const Options& options);

/// The training step of one rank: batches, forward, backward and the update.
class TrainStep {
 public:
  /// All of these must outlive it.
  TrainStep(const Task& task, const Options& options, const Plan& plan,
            dist::DistributedDataParallel& model, dist::Tracer& tracer, Console& console,
            WeightAverage* average = nullptr);

  /// Starts to load the batches of step `number` and the rest of its epoch.
  void start_epoch(const Data& data, int64_t number);
  /// Makes the step with this number, counted from 0. Returns the samples that it passed over.
  std::vector<data::SkippedSample> run(int64_t number, LossMeter& meter);
  /// Frees what memory it can for validation. All ranks must call it.
  void end_epoch();
  bool is_replaying_graph() const { return graph_ && graph_->is_replaying(); }

  /// Adds the learning rate and the loss scale.
  Log complete(Log log) const;
  /// Whether fp16's scaler can still answer an overflow.
  bool may_overflow() const { return scaler_ && !scaler_->is_at_min_scale(); }

  // The state of the optimiser, the scaler and the communication hook. Saving is a collective, and
  // gives every rank all of it, but for the hook's, which only rank 0 may get.
  void save_to(Checkpoint& checkpoint) const;
  void load_from(const Checkpoint& checkpoint);

 private:
  /// The batches of all this rank's virtual ranks, in the order in which the steps take them.
  struct Input {
    Input(Holder<const data::Dataset> set, data::LoaderOptions loading, int64_t epoch,
          std::vector<std::vector<int64_t>> indices);

    Holder<const data::Dataset> dataset;
    data::ValidationSampler unused_sampler;
    data::Loader loader;
    data::Loader::Epoch batches;
  };

  /// The size of each batch that a virtual rank has in that step.
  std::vector<int64_t> batch_sizes(int64_t number) const;
  void compute(int64_t number, const StepGraph::BatchAt& batch_at);
  Tensor forward_and_backward(const data::Batch& batch, Rng rng, double weight, bool is_last);
  void update(int64_t number);

  const Task& task_;
  const Options& options_;
  const Plan& plan_;
  dist::DistributedDataParallel& model_;
  dist::Tracer& tracer_;
  WeightAverage* average_;
  std::vector<int> virtual_ranks_;  ///< Those that this rank runs.
  std::unique_ptr<nn::Optimizer> optimizer_;
  std::optional<nn::LossScaler> scaler_;       ///< Only for fp16.
  std::shared_ptr<dist::CommHook> comm_hook_;  ///< Null for the plain all-reduce.
  nn::Schedule schedule_;
  std::unique_ptr<Input> input_;
  Tensor losses_;  ///< Of the latest step's batches.
  std::optional<StepGraph> graph_;
};

}  // namespace lockstep::train
