#include "train/weights.h"

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <utility>

#include "lockstep/data/download.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"

#include "text/format.h"
#include "train/checkpoint.h"
#include "train/networks.h"
#include "train/run_folder.h"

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
  // The example wraps only AlexNet's convolutions.
  for (const auto& [name, tensor] : std::exchange(tensors, {})) {
    constexpr std::string_view wrapped = "features.module.";
    tensors[name.starts_with(wrapped) ? "features." + name.substr(wrapped.size()) : name] = tensor;
  }
  return tensors;
}

}  // namespace

std::string encode_weights(const nn::Module& model, const ModelCard& card) {
  return encode_safetensors(
      {model.state_dict(), {{"format", "pt"}, {card_key, encode_card(card)}}});
}

Weights read_weights(const fs::path& file_or_run) {
  std::error_code left_to_the_reader;
  const fs::path path =
      is_directory(file_or_run, left_to_the_reader) ? file_or_run / model_name : file_or_run;
  refuse_pytorch_format(path);
  Safetensors file = load_safetensors(path);
  try {
    if (is_checkpoint(file)) {
      Checkpoint checkpoint = decode_checkpoint(internal::read_whole_file(path));
      return {path, std::move(checkpoint.model), std::move(checkpoint.card)};
    }
    Weights weights{path, without_wrappers(std::move(file.tensors)), std::nullopt};
    if (file.metadata.contains(card_key)) weights.card = decode_card(file.metadata[card_key]);
    return weights;
  } catch (const InputError& error) {
    reject("cannot load {}: {}", path.string(), error.what());
  }
}

Weights pretrained_weights(const std::string& arch) {
  const auto show = [](const std::string& line) { fmt::print(stderr, "{}\n", line); };
  return read_weights(data::download_weights("timm/" + arch + ".a1_in1k", {.on_progress = show}));
}

void refuse_pytorch_format(const fs::path& path) {
  std::error_code left_to_the_reader;
  if (!fs::is_regular_file(path, left_to_the_reader)) return;
  std::string start(9, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  // A zip file, or a pickle. In safetensors, the header starts at the ninth byte.
  if (start.back() == '{' || !(start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02")))
    return;
  reject(
      "{} is in PyTorch's own format; this converts it: python -c \"import "
      "sys, torch, "
      "safetensors.torch as st; w = torch.load(sys.argv[1], map_location='cpu', "
      "weights_only=True); "
      "st.save_file({{k: v.contiguous() for k, v in w.get('state_dict', w).items()}}, "
      "sys.argv[2])\" {} {}",
      path.string(), shell_word(path),
      shell_word(fs::path(path).replace_extension(
          path.extension() == ".safetensors" ? ".converted.safetensors" : ".safetensors")));
}

std::optional<std::string> load_into(nn::Module& model, const std::string& arch, Weights weights) {
  const StateDict own = model.state_dict();
  for (const auto& [name, tensor] : own) {
    // torchvision's first files are older than this counter.
    if (name.ends_with(".num_batches_tracked")) weights.tensors.emplace(name, tensor);
  }

  std::optional<std::string> note;
  const std::string head = head_of(arch);
  const Tensor& fresh = own.at(head + ".weight");
  if (const auto found = weights.tensors.find(head + ".weight");
      found != weights.tensors.end() && found->second.ndim() == 2 &&
      found->second.size(0) != fresh.size(0) && found->second.size(1) == fresh.size(1)) {
    note = fmt::format("the weights are for {} classes and the data has {}, so {} is a fresh head",
                       found->second.size(0), fresh.size(0), head);
    for (const char* part : {".weight", ".bias"})
      weights.tensors[head + part] = own.at(head + part);
  }
  try {
    model.load_state_dict(weights.tensors);
  } catch (const InputError& error) {
    reject("cannot start {} from {}: {}", arch, weights.source, error.what());
  }
  return note;
}

}  // namespace lockstep::train
