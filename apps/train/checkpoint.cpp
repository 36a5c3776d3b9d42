#include "train/checkpoint.h"

#include <array>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"

#include "train/json.h"

namespace lockstep::train {

using internal::reject;

namespace {

// Every later release must open what this one writes. tests/apps/checkpoints has a file of each
// version.
constexpr const char* version_key = "lockstep_checkpoint";
constexpr const char* format_version = "1";

constexpr size_t checksum_digits = 64;

using Part = std::pair<std::string_view, StateDict Checkpoint::*>;
constexpr std::array<Part, 3> parts = {{{"model.", &Checkpoint::model},
                                        {"optimizer.", &Checkpoint::optimizer},
                                        {"scaler.", &Checkpoint::scaler}}};

/// Where the checksum's digits are. Inside the other metadata, quotes are escaped and cannot match.
size_t checksum_position(std::string_view bytes) {
  constexpr std::string_view label = R"("sha256":")";
  const size_t position = bytes.find(label);
  if (position == std::string::npos || position + label.size() + checksum_digits > bytes.size()) {
    reject("it is damaged: it has no checksum");
  }
  return position + label.size();
}

/// Of the whole file, but for the digits themselves.
std::string checksum_of(std::string_view bytes) {
  const size_t position = checksum_position(bytes);
  return internal::Digest()
      .add(bytes.substr(0, position))
      .add(bytes.substr(position + checksum_digits))
      .finish();
}

/// Calls visit(place in the JSON, member) for each member of the state.
template <typename State, typename Visit>
void for_each_member(State& state, const Visit& visit) {
  visit("/step", state.step);
  visit("/epochs_done", state.epochs_done);
  visit("/loss_since_record/sum", state.loss_since_record.sum);
  visit("/loss_since_record/samples", state.loss_since_record.samples);
  visit("/loss_in_epoch/sum", state.loss_in_epoch.sum);
  visit("/loss_in_epoch/samples", state.loss_in_epoch.samples);
  visit("/loss_in_last_epoch/sum", state.loss_in_last_epoch.sum);
  visit("/loss_in_last_epoch/samples", state.loss_in_last_epoch.samples);
  visit("/in_epoch/images", state.in_epoch.images);
  visit("/in_epoch/seconds", state.in_epoch.seconds);
  visit("/in_earlier_epochs/images", state.in_earlier_epochs.images);
  visit("/in_earlier_epochs/seconds", state.in_earlier_epochs.seconds);
  visit("/best_top1", state.best_top1);
  visit("/best_epoch", state.best_epoch);
  visit("/saved_top1", state.saved_top1);
  visit("/saved_sha256", state.saved_sha256);
  visit("/skipped_pictures", state.skipped_pictures);
}

FlagValue as_flag_value(const Json& value) {
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  return value.get<std::string>();
}

Checkpoint read_description(const Json& run) {
  Checkpoint checkpoint{.app = run.at("app"),
                        .job_name = run.at("job"),
                        .card = decode_card(as_text(run.at("model"))),
                        .platform = run.at("platform")};
  for (const auto& [key, value] : run.at("config").items()) {
    checkpoint.settings.emplace_back(with_dashes(key), as_flag_value(value));
  }
  for (const auto& [split, print] : run.at("data").items()) {
    checkpoint.data[split] = {print.at("samples"), print.at("sha256")};
  }
  for_each_member(checkpoint.state, [&](const char* place, auto& member) {
    run.at("state").at(Json::json_pointer(place)).get_to(member);
  });
  checkpoint.state.is_stretched = run.at("state").value("is_stretched", false);
  return checkpoint;
}

}  // namespace

std::string encode_checkpoint(const Checkpoint& checkpoint) {
  Json run = {{"app", checkpoint.app},
              {"job", checkpoint.job_name},
              {"config", as_json(checkpoint.settings)},
              {"data", as_json(checkpoint.data)},
              {"model", Json::parse(encode_card(checkpoint.card))},
              {"platform", checkpoint.platform}};
  for_each_member(checkpoint.state, [&](const char* place, const auto& member) {
    run["state"][Json::json_pointer(place)] = member;
  });
  if (checkpoint.state.is_stretched) run["state"]["is_stretched"] = true;
  Safetensors file{.metadata = {{version_key, format_version},
                                {"run", as_text(run)},
                                {"sha256", std::string(checksum_digits, '0')}}};
  for (const auto& [prefix, member] : parts) {
    for (const auto& [name, tensor] : checkpoint.*member)
      file.tensors[std::string(prefix) + name] = tensor;
  }
  std::string bytes = encode_safetensors(file);
  bytes.replace(checksum_position(bytes), checksum_digits, checksum_of(bytes));
  return bytes;
}

Checkpoint decode_checkpoint(const std::string& bytes) {
  Safetensors file = decode_safetensors(bytes);
  if (!is_checkpoint(file)) {
    reject(
        "it is not a Lockstep checkpoint; to start a new run from plain weights, use --init-from");
  }
  if (file.metadata[version_key] != format_version) {
    reject("it has format version {:.20}, and this Lockstep reads only up to {}",
           file.metadata[version_key], format_version);
  }
  if (file.metadata["sha256"] != checksum_of(bytes))
    reject("it is damaged: its checksum does not match");
  try {
    Checkpoint checkpoint = read_description(Json::parse(file.metadata["run"]));
    for (const auto& [name, tensor] : file.tensors) {
      for (const auto& [prefix, member] : parts) {
        if (name.starts_with(prefix)) (checkpoint.*member)[name.substr(prefix.size())] = tensor;
      }
    }
    return checkpoint;
  } catch (const Json::exception& cause) {
    reject("its description of the run is damaged ({})", cause.what());
  }
}

bool is_checkpoint(const Safetensors& file) {
  return file.metadata.contains(version_key);
}

}  // namespace lockstep::train
