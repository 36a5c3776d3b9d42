#include "checkpoint/format.h"

#include <cmath>
#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/files.h"
#include "lockstep/internal/json_limits.h"
#include "lockstep/internal/safetensors_header.h"

#include "logging/json.h"

namespace lockstep::train {

using internal::reject;

namespace {

// Every later release must open what this one writes. tests/apps/checkpoints has a file of each
// version.
constexpr const char* version_key = "lockstep_checkpoint";
constexpr const char* format_version = "1";

constexpr size_t checksum_digits = 64;

/// Calls visit(prefix of the names, tensors) for each part.
template <typename AnyCheckpoint, typename Visit>
void for_each_part(AnyCheckpoint& checkpoint, const Visit& visit) {
  visit("model.", checkpoint.model);
  visit("raw_model.", checkpoint.raw_model);
  visit("optimizer.", checkpoint.optimizer);
  visit("scaler.", checkpoint.scaler);
  visit("comm_hook.", checkpoint.comm_hook);
  visit("callbacks.", checkpoint.callbacks.tensors);
}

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

/// Calls visit(place in the JSON, member) for each member of the progress.
template <typename AnyProgress, typename Visit>
void for_each_member(AnyProgress& progress, const Visit& visit) {
  visit("/step", progress.step);
  visit("/epochs_done", progress.epochs_done);
  visit("/loss_since_record/sum", progress.loss_since_log.sum);
  visit("/loss_since_record/samples", progress.loss_since_log.samples);
  visit("/loss_in_epoch/sum", progress.loss_in_epoch.sum);
  visit("/loss_in_epoch/samples", progress.loss_in_epoch.samples);
  visit("/loss_in_last_epoch/sum", progress.loss_in_last_epoch.sum);
  visit("/loss_in_last_epoch/samples", progress.loss_in_last_epoch.samples);
  visit("/in_epoch/images", progress.in_epoch.samples);
  visit("/in_epoch/seconds", progress.in_epoch.seconds);
  visit("/in_earlier_epochs/images", progress.in_earlier_epochs.samples);
  visit("/in_earlier_epochs/seconds", progress.in_earlier_epochs.seconds);
  visit("/skipped_pictures", progress.skipped_samples);
}

/// The same for those that are 0 where a checkpoint lacks them.
template <typename AnyProgress, typename Visit>
void for_each_optional_member(AnyProgress& progress, const Visit& visit) {
  visit("/in_epoch/steps", progress.in_epoch.steps);
  visit("/in_epoch/bytes_sent", progress.in_epoch.bytes_sent);
  visit("/in_earlier_epochs/steps", progress.in_earlier_epochs.steps);
  visit("/in_earlier_epochs/bytes_sent", progress.in_earlier_epochs.bytes_sent);
}

/// JSON has no infinity and no NaN, so such a number is its name in a list.
Json encode_value(const Value& value) {
  const auto* real = std::get_if<double>(&value);
  return real != nullptr && !std::isfinite(*real) ? Json::array({to_string(value)})
                                                  : as_json(value);
}

Value decode_value(const Json& value) {
  if (value.is_null()) return {};
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_array()) return std::strtod(value.at(0).get<std::string>().c_str(), nullptr);
  return value.get<std::string>();
}

using Metadata = std::map<std::string, std::string>;

void require_readable_checkpoint(const Metadata& metadata) {
  const auto version = metadata.find(version_key);
  if (version == metadata.end()) {
    reject(
        "it is not a Lockstep checkpoint; to start a new run from plain weights, use --init-from");
  }
  if (version->second != format_version) {
    reject("it has format version {:.20}, and this Lockstep reads only up to {}", version->second,
           format_version);
  }
}

/// Returns read(the description of the run).
template <typename Read>
auto with_description(Metadata& metadata, const Read& read) {
  // The names of skipped samples may be any number.
  if (const auto cause = internal::json_over_limits(metadata["run"], INT64_MAX))
    reject("its description of the run is damaged: {}", *cause);
  try {
    return read(Json::parse(metadata["run"]));
  } catch (const Json::exception& cause) {
    reject("its description of the run is damaged ({})", cause.what());
  }
}

/// Returns read(metadata). Only the header has been read by then, so any other file is refused
/// quickly, whatever its size.
template <typename Read>
auto with_header(const std::filesystem::path& path, const Read& read) {
  const std::string prefix = fmt::format("cannot resume from {}: ", path.string());
  refuse_pytorch_format(path);
  Metadata metadata = internal::safetensors_metadata(path, prefix);
  try {
    require_readable_checkpoint(metadata);
    return read(metadata);
  } catch (const InputError& error) {
    reject("{}{}", prefix, error.what());
  }
}

Checkpoint read_description(const Json& run) {
  Checkpoint checkpoint{.task = run.at("app"),
                        .job = run.at("job"),
                        .run_id = run.value("id", ""),
                        .provenance = {.platform = run.at("platform")},
                        .model_card = run.at("model").is_null() ? "" : as_text(run.at("model"))};
  for (const auto& [key, value] : run.at("config").items())
    checkpoint.settings.emplace_back(with_dashes(key), decode_value(value));
  for (const auto& [split, print] : run.at("data").items())
    checkpoint.provenance.data[split] = {print.at("samples"), print.at("sha256")};

  const Json& state = run.at("state");
  for_each_member(checkpoint.progress, [&](const char* place, auto& member) {
    state.at(Json::json_pointer(place)).get_to(member);
  });
  for_each_optional_member(checkpoint.progress, [&](const char* place, int64_t& member) {
    member = state.value(Json::json_pointer(place), member);
  });
  checkpoint.progress.is_stretched = state.value("is_stretched", false);
  checkpoint.progress.has_mixed_arithmetic = state.value("has_mixed_arithmetic", false);
  for (const auto& [key, value] : state.items()) {
    if (!value.is_object()) checkpoint.callbacks.values[key] = decode_value(value);
  }
  return checkpoint;
}

}  // namespace

StateDict tensors_of(const Checkpoint& checkpoint) {
  StateDict tensors;
  for_each_part(checkpoint, [&](const std::string& prefix, const StateDict& part) {
    for (const auto& [name, tensor] : part) tensors[prefix + name] = tensor;
  });
  return tensors;
}

Safetensors checkpoint_file(const Checkpoint& checkpoint) {
  const std::string& card = checkpoint.model_card;
  Json run = {{"app", checkpoint.task},
              {"job", checkpoint.job},
              {"config", as_json(checkpoint.settings)},
              {"data", as_json(checkpoint.provenance.data)},
              {"model", card.empty() ? Json() : Json::parse(card)},
              {"platform", checkpoint.provenance.platform}};
  if (!checkpoint.run_id.empty()) run["id"] = checkpoint.run_id;
  Json& state = run["state"];
  for_each_member(checkpoint.progress, [&](const char* place, const auto& member) {
    state[Json::json_pointer(place)] = member;
  });
  for_each_optional_member(checkpoint.progress, [&](const char* place, int64_t member) {
    if (member != 0) state[Json::json_pointer(place)] = member;
  });
  if (checkpoint.progress.is_stretched) state["is_stretched"] = true;
  if (checkpoint.progress.has_mixed_arithmetic) state["has_mixed_arithmetic"] = true;
  for (const auto& [key, value] : checkpoint.callbacks.values) state[key] = encode_value(value);

  return {.tensors = tensors_of(checkpoint),
          .metadata = {{version_key, format_version},
                       {"run", as_text(run)},
                       {"sha256", std::string(checksum_digits, '0')}}};
}

std::string encode_with_checksum(const Safetensors& file) {
  std::string bytes = encode_safetensors(file);
  bytes.replace(checksum_position(bytes), checksum_digits, checksum_of(bytes));
  return bytes;
}

std::string checksum_in(std::string_view bytes) {
  return std::string(bytes.substr(checksum_position(bytes), checksum_digits));
}

Checkpoint decode_checkpoint(const std::string& bytes) {
  Safetensors file = decode_safetensors(bytes);
  require_readable_checkpoint(file.metadata);
  if (file.metadata["sha256"] != checksum_of(bytes))
    reject("it is damaged: its checksum does not match");
  Checkpoint checkpoint = with_description(file.metadata, read_description);
  for_each_part(checkpoint, [&](const std::string& prefix, StateDict& part) {
    for (const auto& [name, tensor] : file.tensors) {
      if (name.starts_with(prefix)) part[name.substr(prefix.size())] = tensor;
    }
  });
  return checkpoint;
}

std::string read_checkpoint_file(const std::filesystem::path& path) {
  return with_header(path, [&](const Metadata&) { return internal::read_whole_file(path); });
}

std::string job_in_checkpoint(const std::filesystem::path& path) {
  return with_header(path, [](Metadata& metadata) {
    return with_description(metadata,
                            [](const Json& run) { return run.at("job").get<std::string>(); });
  });
}

std::optional<Checkpoint> read_checkpoint_header(const std::filesystem::path& path) {
  refuse_pytorch_format(path);
  try {
    internal::safetensors_metadata(path, "");
  } catch (const InputError&) {
    return std::nullopt;
  }
  return with_header(path, [](Metadata& metadata) -> std::optional<Checkpoint> {
    try {
      return with_description(metadata, read_description);
    } catch (const InputError&) {
      return std::nullopt;
    }
  });
}

bool is_checkpoint(const Safetensors& file) {
  return file.metadata.contains(version_key);
}

}  // namespace lockstep::train
