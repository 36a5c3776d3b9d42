#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/train/checkpoint.h"

#include "checkpoint/provenance.h"
#include "loop/progress.h"
#include "options/task_options.h"

/// The formats of checkpoints and of weights, which docs/checkpoints.md describes.
namespace lockstep::train {

struct Checkpoint {
  std::string task{};
  std::string job{};
  std::string run_id{};  ///< See new_run_id(). Empty if the run began before there were ids.
  Settings settings{};
  Provenance provenance{};
  std::string model_card{};
  Progress progress{};
  StateDict model{};      ///< With --model-ema, the average.
  StateDict raw_model{};  ///< With --model-ema, the weights from which training goes on.
  StateDict optimizer{};
  StateDict scaler{};
  StateDict comm_hook{};
  CallbackState callbacks{};
};

// A checkpoint's bytes are the second of these, applied to the first.
Safetensors checkpoint_file(const Checkpoint& checkpoint);
std::string encode_with_checksum(const Safetensors& file);

/// By their names in the file.
StateDict tensors_of(const Checkpoint& checkpoint);
/// The checksum that an encoded checkpoint claims.
std::string checksum_in(std::string_view bytes);

/// Throws an InputError that says how the bytes are damaged, or what else they are.
Checkpoint decode_checkpoint(const std::string& bytes);

// Both refuse a file that is no checkpoint from its header. The second reads no more than that.
std::string read_checkpoint_file(const std::filesystem::path& path);
std::string job_in_checkpoint(const std::filesystem::path& path);

/// Without the tensors, and unchecked. Nothing if the header cannot be read. Throws an InputError
/// if it is that of another kind of file, or of a later format.
std::optional<Checkpoint> read_checkpoint_header(const std::filesystem::path& path);

bool is_checkpoint(const Safetensors& file);

// The contents and the bytes of a model.safetensors.
Safetensors weights_file(StateDict tensors, const std::string& model_card);
std::string encode_weights(const nn::Module& model, const std::string& model_card);

/// A run cannot resume from a file that torch.save wrote. Throws if this is one.
void refuse_pytorch_format(const std::filesystem::path& path);

}  // namespace lockstep::train
