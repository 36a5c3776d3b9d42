#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/dist/ddp.h"
#include "lockstep/internal/graph.h"
#include "lockstep/train/task.h"

#include "logging/console.h"

namespace lockstep::train {

/// Whether a run tries CUDA graphs. It is the same on all ranks.
bool uses_cuda_graph(const Task& task, const Options& options, const Plan& plan,
                     const dist::Membership& self);
/// Which steps run eagerly, and why.
std::vector<std::string> notes_on_cuda_graph(const Task& task, const Options& options,
                                             const Plan& plan, const dist::Membership& self);

/// Runs training steps as a CUDA graph: it warms up, captures a step, checks the first replays
/// against eager steps, and from then on only replays. If any of that fails, all ranks go on
/// eagerly. A replay makes the collectives that an eager step makes, so ranks may also mix the two.
class StepGraph {
 public:
  using BatchAt = std::function<data::Batch(int64_t index)>;

  struct Step {
    int64_t number;
    std::vector<internal::RawBatch> batches;
    bool may_replay;  ///< The same on all ranks.
    /// Queues all of the step on the GPU. It leaves its results in tensors that outlive it.
    std::function<void(const BatchAt&)> compute;
  };

  /// All of these must outlive it.
  StepGraph(dist::DistributedDataParallel& model, dist::ProcessGroup& group, Console& console);

  /// Frees the graph's memory. The next steps capture again, and so see what has changed on the
  /// host. All ranks must call it before the same step.
  void reset();
  /// A collective.
  void run(const Step& step);
  bool is_replaying() const { return graph_ && stage_ == Stage::replay; }
  bool has_given_up() const { return has_given_up_; }

 private:
  /// What the next step does.
  enum class Stage { first_warm_up, second_warm_up, capture, second_check, replay };

  void settle(const Step& step);
  void start_again(const Step& step);
  void drop_graph();
  void capture(const Step& step);
  void check(const Step& step);
  void replay(const Step& step);
  void run_eagerly(const Step& step);
  void run_as_if_captured(const Step& step);
  void give_up_on_any_problem();
  std::string signature_of(const Step& step) const;

  dist::DistributedDataParallel& model_;
  dist::ProcessGroup& group_;
  Console& console_;
  std::vector<const nn::Module*> modules_;
  std::vector<Variable> parameters_;

  // These three are the same on all ranks.
  Stage stage_ = Stage::first_warm_up;  ///< Until it is `replay`, the ranks agree on each step.
  int starts_since_reset_ = 0;
  bool has_given_up_ = false;

  std::string problem_;  ///< This rank's reason to give up, until the others have heard it.
  bool has_noted_misfit_ = false;
  std::string signature_;                    ///< Of the steps that the graph is for.
  std::string checked_signature_;            ///< Of the last graph that passed the checks.
  std::vector<std::vector<Tensor>> inputs_;  ///< By batch: where the graph reads it.
  std::unique_ptr<internal::Graph> graph_;
};

}  // namespace lockstep::train
