#include <deque>
#include <fstream>
#include <sstream>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/stall.h"
#include "lockstep/internal/torch_file.h"

#include "checkpoint/format.h"
#include "checkpoint/wrappers.h"
#include "logging/run_folder.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::reject;

namespace {

constexpr const char* card_key = "lockstep_model";

/// Enough to tell formats apart. Nothing if it cannot be read, which its reader then reports.
std::string start_of_file(const fs::path& path) {
  const internal::FileWait wait("reading", path);
  std::error_code left_to_the_reader;
  if (!fs::is_regular_file(path, left_to_the_reader)) return "";
  std::string start(512, '\0');
  std::ifstream file(path, std::ios::binary);
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  return start;
}

bool starts_safetensors(std::string_view start) {
  return start.size() > 8 && start[8] == '{' && start[7] == '\0';
}

bool starts_pytorch_format(std::string_view start) {
  return !starts_safetensors(start) && internal::starts_torch_file(start);
}

/// Names what people get when they meant to download weights.
void refuse_stand_ins(const fs::path& path, std::string_view start) {
  const auto refuse = [&](const char* cause) {
    reject("cannot load {}: {}", path.string(), cause);
  };
  if (starts_safetensors(start)) return;
  if (start.starts_with("version https://git-lfs"))
    refuse("it is a Git LFS pointer, not the weights; fetch them with git lfs pull");
  if (start.starts_with("\x1f\x8b")) refuse("it is compressed with gzip; unpack it first");
  const size_t first = start.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  if (first != std::string_view::npos && start[first] == '<' &&
      start.find('\0') == std::string_view::npos)
    refuse("it is a web page, not weights; download the file that the page links to");
}

/// What follows the file in "FILE:KEY:KEY".
std::deque<std::string> keys_after(const fs::path& path, const fs::path& with_keys) {
  std::deque<std::string> keys;
  std::istringstream rest(with_keys.string().substr(path.string().size()));
  for (std::string key; std::getline(rest, key, ':');) {
    if (!key.empty()) keys.push_back(key);
  }
  return keys;
}

/// Uses up the first of `keys` if it names one of the file's state dicts.
Weights read_pytorch_weights(const fs::path& path, std::deque<std::string>& keys) {
  const internal::FileWait wait("reading", path);
  std::ifstream stream(path, std::ios::binary);
  const std::string wanted = keys.empty() ? "" : keys.front();
  internal::TorchWeights file = internal::read_torch_file(stream, path.string(), wanted);
  Weights weights{path, std::move(file.tensors)};
  if (!wanted.empty() && file.key == wanted) {
    keys.pop_front();
    weights.source += ":" + wanted;
  } else if (!file.other_keys.empty()) {
    weights.notes.push_back(fmt::format(
        "the weights are those under {} in {}, which also holds {}; {}:KEY chooses another",
        file.key, path.string(), file.other_keys, path.string()));
  }
  return weights;
}

Weights read_safetensors_weights(const fs::path& path) {
  Safetensors file = load_safetensors(path);
  if (!is_checkpoint(file)) return {path, std::move(file.tensors), file.metadata[card_key]};
  try {
    Checkpoint checkpoint = decode_checkpoint(internal::read_whole_file(path));
    return {path, std::move(checkpoint.model), std::move(checkpoint.model_card)};
  } catch (const InputError& error) {
    reject("cannot load {}: {}", path.string(), error.what());
  }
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
  fs::path path = internal::file_of_weights(file_or_run);
  std::deque<std::string> keys = keys_after(path, file_or_run);
  std::error_code left_to_the_reader;
  if (is_directory(path, left_to_the_reader)) path /= weights_name;
  const std::string start = start_of_file(path);
  refuse_stand_ins(path, start);
  Weights weights = starts_pytorch_format(start) ? read_pytorch_weights(path, keys)
                                                 : read_safetensors_weights(path);
  drop_shared_wrappers(weights.tensors);
  for (const std::string& key : keys) keep_submodule(weights, key);
  return weights;
}

void refuse_pytorch_format(const fs::path& path) {
  if (!starts_pytorch_format(start_of_file(path))) return;
  reject(
      "cannot resume from {}: it is in PyTorch's own format; to start a new run from its weights, "
      "use --init-from",
      path.string());
}

Weights load_weights(nn::Module& model, Weights weights, const std::string& model_name) {
  const StateDict own = model.state_dict();
  std::vector<std::string> names;
  names.reserve(own.size());
  for (const auto& [name, tensor] : own) names.push_back(name);
  internal::unwrap_weights(weights, names);
  for (const auto& [name, tensor] : own) {
    // PyTorch's first files are older than this counter.
    if (name.ends_with(".num_batches_tracked")) weights.tensors.emplace(name, tensor);
  }
  try {
    model.load_state_dict(weights.tensors);
  } catch (const InputError& error) {
    reject("cannot start {} from {}: {}", model_name, weights.source,
           internal::escape_controls(error.what()));
  }
  return weights;
}

}  // namespace lockstep::train

std::filesystem::path lockstep::internal::file_of_weights(const std::filesystem::path& path) {
  const FileWait wait("looking for", path);
  std::error_code is_absent;
  if (exists(path, is_absent)) return path;
  std::string file = path;
  while (file.find(':') != std::string::npos) {
    file.erase(file.rfind(':'));
    if (std::filesystem::is_regular_file(file, is_absent)) return file;
  }
  return path;
}
