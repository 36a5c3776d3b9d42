#pragma once

#include <filesystem>
#include <string>

#include "lockstep/train/checkpoint.h"

#include "checkpoint/provenance.h"
#include "loop/progress.h"
#include "options/task_options.h"

/// The formats of checkpoints and of weights, which docs/checkpoints.md describes.
namespace lockstep::train {

struct Checkpoint {
  std::string task{};
  std::string job{};
  Settings settings{};
  Provenance provenance{};
  std::string model_card{};
  Progress progress{};
  StateDict model{};
  StateDict optimizer{};
  StateDict scaler{};
  StateDict comm_hook{};
  CallbackState callbacks{};
};

std::string encode_checkpoint(const Checkpoint& checkpoint);

/// Throws an InputError that says how the bytes are damaged, or what else they are.
Checkpoint decode_checkpoint(const std::string& bytes);

// Both refuse a file that is no checkpoint from its header. The second reads no more than that.
std::string read_checkpoint_file(const std::filesystem::path& path);
std::string job_in_checkpoint(const std::filesystem::path& path);

bool is_checkpoint(const Safetensors& file);

/// The bytes of a model.safetensors.
std::string encode_weights(const nn::Module& model, const std::string& model_card);

/// Throws, with the command that converts it, if the file is in PyTorch's own format.
void refuse_pytorch_format(const std::filesystem::path& path);

}  // namespace lockstep::train
