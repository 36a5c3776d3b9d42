#include <algorithm>
#include <fstream>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/stall.h"

#include "checkpoint/format.h"
#include "logging/run_folder.h"
#include "text/format.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::reject;

namespace {

constexpr const char* card_key = "lockstep_model";

/// PyTorch's DDP and torch.compile each put a name in front of all the others.
StateDict without_wrappers(StateDict tensors) {
  for (const std::string_view prefix : {"module.", "_orig_mod.", "module."}) {
    const auto has_prefix = [&](const auto& entry) { return entry.first.starts_with(prefix); };
    if (!std::ranges::all_of(tensors, has_prefix)) continue;
    for (const auto& [name, tensor] : std::exchange(tensors, {}))
      tensors[name.substr(prefix.size())] = tensor;
  }
  return tensors;
}

}  // namespace

Safetensors weights_file(StateDict tensors, const std::string& model_card) {
  Safetensors file{std::move(tensors), {{"format", "pt"}}};
  if (!model_card.empty()) file.metadata[card_key] = model_card;
  return file;
}

std::string encode_weights(const nn::Module& model, const std::string& model_card) {
  return encode_safetensors(weights_file(model.state_dict(), model_card));
}

Weights read_weights(const fs::path& file_or_run) {
  std::error_code left_to_the_reader;
  const fs::path path =
      is_directory(file_or_run, left_to_the_reader) ? file_or_run / weights_name : file_or_run;
  refuse_pytorch_format(path);
  Safetensors file = load_safetensors(path);
  if (!is_checkpoint(file))
    return {path, without_wrappers(std::move(file.tensors)), file.metadata[card_key]};
  try {
    Checkpoint checkpoint = decode_checkpoint(internal::read_whole_file(path));
    return {path, std::move(checkpoint.model), std::move(checkpoint.model_card)};
  } catch (const InputError& error) {
    reject("cannot load {}: {}", path.string(), error.what());
  }
}

void refuse_pytorch_format(const fs::path& path) {
  const internal::FileWait wait("reading", path);
  std::error_code left_to_the_reader;
  if (!fs::is_regular_file(path, left_to_the_reader)) return;
  std::string start(9, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  // A zip file, or a pickle. In safetensors, the header starts at the ninth byte.
  if (start.back() == '{' || !(start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02")))
    return;
  reject(
      "{} is in PyTorch's own format; this converts it: python -c \"import sys, torch, "
      "safetensors.torch as st; w = torch.load(sys.argv[1], map_location='cpu', "
      "weights_only=True); st.save_file({{k: v.contiguous() for k, v in w.get('state_dict', "
      "w).items()}}, sys.argv[2])\" {} {}",
      path.string(), shell_word(path),
      shell_word(fs::path(path).replace_extension(
          path.extension() == ".safetensors" ? ".converted.safetensors" : ".safetensors")));
}

void load_weights(nn::Module& model, Weights weights, const std::string& model_name) {
  for (const auto& [name, tensor] : model.state_dict()) {
    // PyTorch's first files are older than this counter.
    if (name.ends_with(".num_batches_tracked")) weights.tensors.emplace(name, tensor);
  }
  try {
    model.load_state_dict(weights.tensors);
  } catch (const InputError& error) {
    reject("cannot start {} from {}: {}", model_name, weights.source, error.what());
  }
}

}  // namespace lockstep::train
