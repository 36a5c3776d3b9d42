#include "options/suggestions.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>
#include <utility>

namespace lockstep::train {
namespace {

/// Ours, and what the scripts of PyTorch, torchvision, timm and Hugging Face and their launchers
/// have in its place.
constexpr auto names_elsewhere = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"accumulate", "grad-accum-steps gradient-accumulation-steps accumulate-grad-batches"},
    {"arch", "model architecture"},
    {"batch-size", "train-batch-size per-device-train-batch-size"},
    {"checkpoint-every", "save-every save-steps save-interval save-freq checkpoint-interval"},
    {"clip-grad-norm", "clip-grad grad-clip max-grad-norm"},
    {"compress", "comm-hook ddp-comm-hook"},
    {"data", "data-dir data-root root"},
    {"device", "no-cuda cuda cpu"},
    {"dist-backend", "backend"},
    {"dist-timeout", "timeout ddp-timeout"},
    {"dist-url", "init-method master-addr master-port"},
    {"epochs", "num-epochs max-epochs num-train-epochs"},
    {"evaluate", "eval test-only"},
    {"image-size", "img-size input-size train-crop-size"},
    {"init-from", "weights initial-checkpoint"},
    {"lr-schedule", "sched scheduler lr-scheduler lr-scheduler-type"},
    {"master-addr", "rdzv-endpoint main-process-ip"},
    {"max-steps", "dry-run steps max-iters"},
    {"nnodes", "nodes num-nodes num-machines"},
    {"node-rank", "machine-rank"},
    {"np", "nproc ntasks num-processes num-gpus world-size"},
    {"optimizer", "opt optim"},
    {"precision", "amp bf16 mixed-precision"},
    {"print-freq", "log-interval log-every log-freq logging-steps print-every"},
    {"resume", "checkpoint resume-from-checkpoint"},
    {"save-dir", "output output-dir out-dir log-dir checkpoint-dir save-model"},
    {"shard-optimizer", "zero zero-stage"},
    {"stop-timeout", "shutdown-timeout"},
    {"threads", "num-threads"},
    {"val-batch-size", "test-batch-size eval-batch-size validation-batch-size"},
    {"warmup-epochs", "lr-warmup-epochs"},
});

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggest_flag(const std::string& unknown, const std::vector<std::string>& known) {
  for (const auto& [ours, theirs] : names_elsewhere) {
    const bool is_theirs =
        (" " + std::string(theirs) + " ").find(" " + unknown + " ") != std::string::npos;
    if (is_theirs && std::ranges::count(known, ours) > 0) return std::string(ours);
  }
  const auto distance = [&](const std::string& name) { return edit_distance(unknown, name); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  const size_t most_slips = std::min<size_t>(2, unknown.size() / 3);
  return nearest != known.end() && distance(*nearest) <= most_slips ? *nearest : "";
}

}  // namespace lockstep::train
