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
          .lr = 1e-3,
          .weight_decay = 0.01,
          .warmup_epochs = 1,
          .epochs = 8,
          .batch_size = 16,
          .val_batch_size = 32,
          .print_freq = 10,
          .extra = {{"pretrained", true},
                    {"image-size", "128"},
                    {"min-crop-area", 0.5},
                    {"auto-augment", "ta_wide"},
                    {"mixup-alpha", 0.2},
                    {"label-smoothing", 0.1},
                    {"exif-orientation", true},
                    {"balanced", true}}};
}

/// The recipe's defaults that the user's flags would contradict yield to them.
void yield_to_flags(train::Options& options) {
  if (!options.init_from.empty()) options.extra["pretrained"] = false;
  if (!options.get<bool>("no-augment")) return;
  const train::Options usual = finetune_defaults();
  for (const auto& [flag, off] :
       {std::pair<std::string, train::Value>("auto-augment", "none"), {"mixup-alpha", 0.0}}) {
    if (options.extra[flag] == usual.extra.at(flag)) options.extra[flag] = off;
  }
}

}  // namespace

train::Task with_finetune(train::Task task) {
  task.configure = [plain = task.configure](train::Options& options) {
    if (is_finetune(options)) yield_to_flags(options);
    plain(options);
  };
  task.parameter_groups = faster_head;
  task.recipes.push_back({finetune_name, finetune_defaults()});
  return task;
}

}  // namespace lockstep::vision
