#include "vision/finetune.h"

#include "vision/network.h"

namespace lockstep::vision {
namespace {

constexpr const char* finetune_name = "finetune";

bool is_finetune(const train::Options& options) {
  return options.get<std::string>("recipe") == finetune_name;
}

/// The head has everything to learn, and the backbone little.
std::vector<nn::ParameterGroup> faster_head(nn::Module& network, const train::Options& options) {
  if (!is_finetune(options)) return {};
  return {{.parameters = head_of(network, options).parameters(), .lr_scale = 10}};
}

train::Options finetune_defaults() {
  return {.workers = 4,
          .optimizer = "adamw",
          .lr = 3e-4,
          .weight_decay = 0.01,
          .warmup_epochs = 1,
          .epochs = 6,
          .batch_size = 16,
          .val_batch_size = 32,
          .print_freq = 10,
          .extra = {{"pretrained", true},
                    {"image-size", "128"},
                    {"min-crop-area", 0.5},
                    {"exif-orientation", true},
                    {"balanced", true}}};
}

}  // namespace

train::Task with_finetune(train::Task task) {
  task.configure = [plain = task.configure](train::Options& options) {
    if (is_finetune(options) && !options.init_from.empty()) options.extra["pretrained"] = false;
    plain(options);
  };
  task.parameter_groups = faster_head;
  task.recipes.push_back({finetune_name, finetune_defaults()});
  return task;
}

}  // namespace lockstep::vision
