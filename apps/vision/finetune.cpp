#include "vision/finetune.h"

#include "vision/network.h"

namespace lockstep::vision {
namespace {

constexpr const char* finetune_name = "finetune";

/// The head has everything to learn, and the backbone little.
std::vector<nn::ParameterGroup> faster_head(nn::Module& network, const train::Options& options) {
  if (options.get<std::string>("recipe") != finetune_name) return {};
  return {{.parameters = head_of(network, options).parameters(), .lr_scale = 10}};
}

train::Options finetune_defaults() {
  return {.workers = 4,
          .optimizer = "adamw",
          .lr = 1e-3,
          .weight_decay = 0.01,
          .warmup_epochs = 1,
          .epochs = 12,
          .batch_size = 16,
          .val_batch_size = 32,
          .print_freq = 10,
          .extra = {{"pretrained", true},
                    {"image-size", "128"},
                    {"min-crop-area", 0.3},
                    {"auto-augment", "ta_wide"},
                    {"mixup-alpha", 0.2},
                    {"label-smoothing", 0.1},
                    {"exif-orientation", true},
                    {"balanced", true},
                    {"logit-adjustment", 0.3}}};
}

}  // namespace

train::Task with_finetune(train::Task task) {
  task.parameter_groups = faster_head;
  task.recipes.push_back({.name = finetune_name,
                          .defaults = finetune_defaults(),
                          .yields_to = {{"pretrained", "init-from"},
                                        {"auto-augment", "no-augment"},
                                        {"mixup-alpha", "no-augment"},
                                        // The weights say how their pictures were prepared.
                                        {"image-size", "evaluate"}}});
  return task;
}

}  // namespace lockstep::vision
