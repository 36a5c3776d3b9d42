#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/data/loader.h"
#include "lockstep/dist/comm_hook.h"
#include "lockstep/nn/optimizers.h"
#include "lockstep/train/callback.h"
#include "lockstep/train/checkpoint.h"
#include "lockstep/train/options.h"
#include "lockstep/train/task_function.h"

namespace lockstep::train {

/// The samples, and how they are prepared. The trainer shards, shuffles and batches them.
struct Data {
  Holder<const data::Dataset> train{};       ///< --evaluate does not need it.
  Holder<const data::Dataset> validation{};  ///< Without it, the run only trains.
  data::Transform train_transform{};
  data::Transform validation_transform{};
  data::Normalization normalize{};
  /// Passes over a sample that throws data::BadPicture, and tells Callback::on_skip() of it.
  bool skip_bad_samples = false;
  std::string name{};  ///< For the log.
  /// JSON that is saved with the weights: what else it takes to use them, such as a vocabulary.
  std::string model_card{};
};

/// What a task's data and model are made from. Their functions may take the Options in its place.
struct Setup {
  operator const Options&() const { return options; }

  Options options{};
  /// What the run starts or resumes from. It is loaded once the model is made, so the model's
  /// function may change it.
  std::optional<Weights> weights{};
  Data data{};                          ///< Filled in before the model is made.
  std::string model_name{};             ///< For the log. By default the task's name.
  std::vector<std::string> notes{};     ///< Printed before the first step.
  std::vector<std::string> warnings{};  ///< Likewise, on standard error.
  std::string monitor{};                ///< In place of Task::monitor.
  /// Metrics that say nothing in this run. The console leaves them out, and the files keep them.
  std::vector<std::string> unprinted_metrics{};
};

/// A figure that validation has for each sample, besides the loss.
struct Metric {
  enum class Kind {
    mean,      ///< Reported as its mean over the samples.
    accuracy,  ///< 1 if the sample is right, else 0. Reported as a percentage and a count.
    detail,    ///< Not reported. Callbacks and predictions.jsonl get it.
    /// An accuracy in which each group of samples weighs the same, however many it has. It comes
    /// from the metrics `of` and `by`, and not from Task::evaluate.
    balanced,
  };

  std::string name;
  Kind kind = Kind::mean;
  std::string label{};            ///< For the log and the report. By default the name.
  bool higher_is_better = false;  ///< Of a mean. An accuracy always is.
  std::string of{};               ///< For a balanced one: the name of the accuracy.
  std::string by{};  ///< And of the detail whose values make the groups, such as a label.
};

/// Other defaults, which --recipe chooses by name. Flags still override them.
struct Recipe {
  std::string name;
  Options defaults{};
  /// The recipe's default of the first flag lapses if the second is changed, as when they conflict.
  std::vector<std::pair<std::string, std::string>> yields_to{};
};

/// All that is particular to one training program. Only the name, the data, the model and the loss
/// are needed. A function may leave out the parameters at its end.
struct Task {
  std::string name{};
  std::string description{};  ///< The first line of --help.

  TaskFunction<Data(Setup&)> data{};
  /// Take all randomness from the generator, here and in the loss, or runs will not repeat.
  TaskFunction<Holder<nn::Module>(Rng&, Setup&)> model{};
  /// One loss for each sample, of shape [N], so that the trainer can weight batches by their size
  /// and validate exactly.
  TaskFunction<Variable(nn::Module&, const data::Batch&, Rng&, const Options&)> loss{};
  /// Lets a GPU replay the step as a CUDA graph, in which the loss, the model and the hook no
  /// longer run on the host. So they must queue the same operations for any batch of one shape: no
  /// branch on a value, no host state that changes, and no randomness but rand() and randn() on the
  /// GPU.
  bool capturable = false;

  std::vector<Metric> metrics{};
  /// For a validation batch: each metric by name, of shape [N]. If it gives a "loss" too,
  /// validation takes that in place of the training loss, and runs the model only once.
  TaskFunction<StateDict(nn::Module&, const data::Batch&, Rng&, const Options&)> evaluate{};
  std::string monitor = "loss";  ///< The metric that decides the best weights and --patience.

  /// The parameters that are in none of them form one more group.
  TaskFunction<std::vector<nn::ParameterGroup>(nn::Module&, const Options&)> parameter_groups{};
  /// Takes over the averaging of gradients. Its state is kept in the checkpoint.
  std::shared_ptr<dist::CommHook> comm_hook{};

  std::vector<Flag> flags{};
  /// Runs before the ranks meet, perhaps more than once: refuses flags that do not go together,
  /// with an InputError, and fills in those that follow from others.
  TaskFunction<void(Options&)> configure{};
  /// Rank 0 asks it for the file that a new run starts from without --init-from. Empty for none.
  TaskFunction<std::filesystem::path(const Options&)> initial_weights{};

  /// They are called before the trainer's own. Copies of a Task share them and the hook, with
  /// their state, so make a new Task for each Trainer.
  std::vector<Holder<Callback>> callbacks{};
  std::string sample_noun = "samples";  ///< As in "1200 samples/s".
  Options defaults{};
  std::vector<Recipe> recipes{};

  /// One more pass over the validation set when the run ends, such as one with test-time
  /// augmentation. summary.json has its scores as "validation_FLAG".
  struct FinalValidation {
    std::string flag;  ///< The switch among the task's flags that asks for it.
    /// In place of the task's, for the same metrics.
    TaskFunction<StateDict(nn::Module&, const data::Batch&, Rng&, const Options&)> evaluate{};
  };
  std::vector<FinalValidation> final_validations{};
};

}  // namespace lockstep::train
