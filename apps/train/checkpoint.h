#pragma once

#include <string>

#include "lockstep/tensor/safetensors.h"

#include "train/flags.h"
#include "train/model_card.h"
#include "train/provenance.h"
#include "train/run_state.h"

/// The format of checkpoint.safetensors, which docs/checkpoints.md describes.
namespace lockstep::train {

struct Checkpoint {
  std::string app{};
  std::string job_name{};
  Settings settings{};
  Fingerprints data{};
  ModelCard card{};
  Platform platform{};
  RunState state{};
  StateDict model{};
  StateDict optimizer{};
  StateDict scaler{};
};

std::string encode_checkpoint(const Checkpoint& checkpoint);

/// Throws an InputError that says how the bytes are damaged, or what else they are.
Checkpoint decode_checkpoint(const std::string& bytes);

bool is_checkpoint(const Safetensors& file);

}  // namespace lockstep::train
