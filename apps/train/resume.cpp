#include "train/resume.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"

#include "train/agreement.h"
#include "train/weights.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::reject;

namespace {

[[noreturn]] void refuse(const fs::path& path, const std::string& cause) {
  reject("cannot resume from {}: {}", path.string(), cause);
}

Checkpoint decode_or_refuse(const fs::path& path, const std::string& bytes) {
  try {
    return decode_checkpoint(bytes);
  } catch (const InputError& error) {
    refuse(path, error.what());
  }
}

/// Empty for a new run.
fs::path choose_path(const Config& config) {
  fs::path latest = fs::path(config.save_dir) / checkpoint_name;
  // A file that cannot even be looked for must not count as absent.
  std::error_code ignored;
  if (fs::symlink_status(latest, ignored).type() != fs::file_type::not_found) {
    if (config.resume == "auto") return latest;
    // If the job failed before its first save, the checkpoint is an earlier run's.
    if (config.is_restart &&
        decode_or_refuse(latest, internal::read_whole_file(latest)).job_name == config.job_name)
      return latest;
  }
  if (config.resume == "auto") {
    if (config.evaluate) reject("there is no {} to evaluate", latest.string());
    return {};
  }
  return fs::is_directory(config.resume, ignored) ? fs::path(config.resume) / checkpoint_name
                                                  : fs::path(config.resume);
}

std::optional<FlagValue> value_in(const Settings& settings, const std::string& flag) {
  const auto found = std::ranges::find(settings, flag, &Settings::value_type::first);
  return found == settings.end() ? std::nullopt : std::optional(found->second);
}

int64_t number_in(const Origin& origin, const std::string& flag) {
  const FlagValue value = value_in(origin.checkpoint.settings, flag).value_or(FlagValue());
  if (!std::holds_alternative<int64_t>(value)) refuse(origin.path, "it does not record --" + flag);
  return std::get<int64_t>(value);
}

bool may_change(const std::string& flag) {
  return may_differ_between_ranks(flag) || flag == "sync" || flag == "bucket-mb" ||
         flag.starts_with("simulated-") || flag == "max-steps" || flag == "epochs";
}

}  // namespace

std::optional<Origin> find_origin(const Config& config, dist::ProcessGroup& group) {
  require_on_rank_zero_too(group, "--resume", !config.resume.empty());
  std::string path;
  std::string bytes;
  succeed_together(group, [&] {
    if (group.rank() == 0) path = choose_path(config);
    if (path.empty()) return;
    refuse_pytorch_format(path);
    bytes = internal::read_whole_file(path);
  });
  path = from_rank_zero(group, path);
  if (path.empty()) return std::nullopt;

  bytes = from_rank_zero(group, std::move(bytes));
  std::optional<Origin> origin;
  succeed_together(group, [&] { origin = {path, decode_or_refuse(path, bytes)}; });
  return origin;
}

void inherit_virtual_ranks(Config& config, const Origin& origin, int world_size) {
  const int64_t shards = number_in(origin, "virtual-ranks");
  if (shards < world_size) {
    refuse(origin.path,
           fmt::format("its run has --virtual-ranks {0}, too few for {1} ranks; resume it with a "
                       "world size of at most {0}, or start a new run from its weights, with "
                       "--init-from instead of --resume and a new --save-dir",
                       shards, world_size));
  }
  if (!config.virtual_ranks) config.virtual_ranks = static_cast<int>(shards);
}

void inherit_start(Config& config, const Origin& origin) {
  const Settings& earlier = origin.checkpoint.settings;
  const FlagValue file = value_in(earlier, "init-from").value_or(FlagValue());
  config.init_from = file == FlagValue() ? "" : to_string(file);
  config.pretrained = value_in(earlier, "pretrained") == FlagValue(true);
}

bool stretches_schedule(const Config& config, const Origin& origin) {
  return config.lr_schedule == "cosine" && config.epochs != number_in(origin, "epochs");
}

void require_same_run(const App& app, const Config& config, const Origin& origin) {
  const Checkpoint& checkpoint = origin.checkpoint;
  if (checkpoint.app != app.name) refuse(origin.path, "it was written by " + checkpoint.app);

  std::vector<std::string> changes;
  // A flag that is newer than the checkpoint had its default.
  const Settings defaults = settings_of(app, app.defaults);
  for (size_t i = 0; const auto& [flag, value] : settings_of(app, config)) {
    const FlagValue earlier = value_in(checkpoint.settings, flag).value_or(defaults[i++].second);
    // Until then there was nothing to skip, so no bit changes.
    const bool starts_skipping = flag == "skip-bad-images" && config.skip_bad_images;
    if (value == earlier || may_change(flag) || starts_skipping) continue;
    changes.push_back(fmt::format("{} was {}, but is now {}", name_in_messages(flag, config),
                                  to_string(earlier), to_string(value)));
  }
  if (const int64_t epochs = number_in(origin, "epochs"); config.epochs < epochs) {
    changes.push_back(
        fmt::format("--epochs was {}, and may only grow, but is now {}", epochs, config.epochs));
  }
  if (!changes.empty()) refuse(origin.path, fmt::format("{}", fmt::join(changes, "; ")));
}

void require_same_data(const Fingerprints& data, const Origin& origin) {
  if (data == origin.checkpoint.data) return;
  refuse(origin.path, fmt::format("the data was {}, but is now {}",
                                  to_string(origin.checkpoint.data), to_string(data)));
}

std::vector<std::string> notes_on_changes(const Config& config, const Platform& platform,
                                          const Origin& origin) {
  std::vector<std::string> notes;
  if (const int64_t epochs = number_in(origin, "epochs"); config.epochs != epochs) {
    notes.push_back(fmt::format("--epochs was {} and is now {}{}", epochs, config.epochs,
                                stretches_schedule(config, origin)
                                    ? ", which stretches the cosine schedule from here on"
                                    : ""));
  }
  for (const auto& [name, value] : platform) {
    const auto found = origin.checkpoint.platform.find(name);
    const std::string earlier = found == origin.checkpoint.platform.end() ? "none" : found->second;
    if (without_cache_size(earlier) == value) continue;
    notes.push_back(
        fmt::format("{} was {} and is now {}, so the bits may differ from an unbroken run's", name,
                    earlier, value));
  }
  return notes;
}

}  // namespace lockstep::train
