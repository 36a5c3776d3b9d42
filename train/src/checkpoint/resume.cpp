#include "checkpoint/resume.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/internal/check.h"

#include "checkpoint/newest.h"
#include "checkpoint/restart.h"
#include "logging/run_folder.h"
#include "loop/agreement.h"
#include "loop/optimizers.h"

namespace lockstep::train {

namespace fs = std::filesystem;
using internal::reject;

namespace {

[[noreturn]] void refuse(const fs::path& path, const std::string& cause) {
  reject("cannot resume from {}: {}", path.string(), cause);
}

/// `name` is rank 0's --resume.
Resume named_checkpoint(const Task& task, const Options& options, const fs::path& name,
                        dist::ProcessGroup& group) {
  Resume resume;
  succeed_together(group, [&] {
    if (group.rank() != 0) return;
    std::error_code ignored;
    resume.path = fs::is_directory(name, ignored) ? name / checkpoint_name : name;
    resume.bytes = read_checkpoint_file(resume.path);
  });
  resume.path = from_rank_zero(group, resume.path.string());
  resume.bytes = from_rank_zero(group, std::move(resume.bytes));
  succeed_together(group, [&] {
    resume.checkpoint = decode_or_refuse(resume.path, resume.bytes);
    // A kill can leave a copy a checkpoint behind rank 0's folder.
    if (group.rank() != 0 && !options.save_dir.empty() &&
        is_behind(task, options.save_dir, resume.checkpoint))
      resume.own = Resume::Own::behind;
  });
  return resume;
}

Value recorded(const Resume& resume, const std::string& flag, const Value& otherwise = {}) {
  const Settings& settings = resume.checkpoint.settings;
  const auto found = std::ranges::find(settings, flag, &Settings::value_type::first);
  return found == settings.end() ? otherwise : found->second;
}

int64_t recorded_number(const Resume& resume, const std::string& flag) {
  const Value value = recorded(resume, flag);
  if (!std::holds_alternative<int64_t>(value)) refuse(resume.path, "it does not record --" + flag);
  return std::get<int64_t>(value);
}

}  // namespace

Checkpoint decode_or_refuse(const fs::path& path, const std::string& bytes) {
  try {
    return decode_checkpoint(bytes);
  } catch (const InputError& error) {
    refuse(path, error.what());
  }
}

std::optional<Resume> find_checkpoint(const Task& task, Options& options,
                                      dist::ProcessGroup& group) {
  const bool has_earlier_attempt = find_earlier_attempt(task, options, group);
  const std::string name = from_rank_zero(group, options.resume);
  if (!has_earlier_attempt && name.empty()) return std::nullopt;
  if (!has_earlier_attempt && name != "auto") return named_checkpoint(task, options, name, group);
  std::optional<Resume> resume = newest_checkpoint(task, options.save_dir, group);
  if (resume) return resume;
  succeed_together(group, [&] {
    if (options.evaluate)
      reject("there is no {} to evaluate", path_in_run(options, checkpoint_name).string());
  });
  return std::nullopt;
}

void inherit_virtual_ranks(Options& options, const Resume& resume, int world_size) {
  const int64_t count = recorded_number(resume, "virtual-ranks");
  if (count < world_size) {
    refuse(resume.path,
           fmt::format("its run has --virtual-ranks {0}, too few for {1} ranks; resume it with a "
                       "world size of at most {0}, or start a new run from its weights, with "
                       "--init-from instead of --resume and a new --save-dir",
                       count, world_size));
  }
  if (!options.virtual_ranks) options.virtual_ranks = count;
}

void inherit_bucket_size(Options& options, const Resume& resume) {
  const Value earlier = recorded(resume, "bucket-mb");
  if (std::isnan(options.bucket_mb) && std::holds_alternative<double>(earlier))
    options.bucket_mb = std::get<double>(earlier);
}

std::string recorded_precision(const Resume& resume) {
  std::string precision = to_string(recorded(resume, "precision", std::string("fp32")));
  const auto flag = std::ranges::find(general_flags(), "precision", name_of);
  if (precision == "auto" || std::ranges::count(flag->accepts.choices, precision) == 0)
    refuse(resume.path, "it records a --precision that this Lockstep does not have");
  return precision;
}

void continue_run(const Task& task, Options& options, const Resume& resume,
                  bool is_precision_auto) {
  using Rule = FlagRules::Resume;
  if (resume.checkpoint.task != task.name)
    refuse(resume.path, "it was written by " + resume.checkpoint.task);

  std::vector<std::string> changes;
  for (const Flag& flag : flags_of(task)) {
    if (is_precision_auto && name_of(flag) == "precision") continue;
    // A flag that is newer than the checkpoint had its default.
    const Value earlier = recorded(resume, name_of(flag), value_of(flag, task.defaults));
    const Value now = value_of(flag, options);
    const Rule rule = flag.rules.resume;
    if (rule == Rule::inherit) set_value(flag, options, earlier);
    if (now == earlier || rule == Rule::inherit || rule == Rule::may_change) continue;
    if (rule == Rule::may_grow && now > earlier) continue;
    const bool has_shrunk = rule == Rule::may_grow && !std::holds_alternative<bool>(now);
    changes.push_back(fmt::format("{} was {}, {}but is now {}", name_in_messages(flag, options),
                                  to_string(earlier), has_shrunk ? "and may only grow, " : "",
                                  to_string(now)));
  }
  if (!changes.empty()) refuse(resume.path, fmt::format("{}", fmt::join(changes, "; ")));
}

void note_trained_flags(const Task& task, const Options& options, const Resume& resume,
                        std::vector<std::string>& notes) {
  for (const Flag& flag : task.flags) {
    const Value now = value_of(flag, options);
    const Value earlier = recorded(resume, name_of(flag), now);
    if (flag.rules.resume != FlagRules::Resume::must_agree || now == earlier) continue;
    notes.push_back(fmt::format("--{} was {} in training, but is now {}", name_of(flag),
                                to_string(earlier), to_string(now)));
  }
}

void compare_with(const Resume& resume, const Options& options, const Provenance& now,
                  std::vector<std::string>& notes) {
  const Provenance& earlier = resume.checkpoint.provenance;
  if (now.data != earlier.data) {
    refuse(resume.path, fmt::format("the data was {}, but is now {}", to_string(earlier.data),
                                    to_string(now.data)));
  }
  if (const int64_t epochs = recorded_number(resume, "epochs"); options.epochs != epochs) {
    notes.push_back(fmt::format("--epochs was {} and is now {}", epochs, options.epochs));
    if (stretches_schedule(options, resume))
      notes.back() += ", which stretches the " + options.lr_schedule + " schedule from here on";
  }
  for (const std::string& name : entries_that_decide_bits(now.platform)) {
    const std::string was = entry_of(earlier.platform, name);
    const std::string is = entry_of(now.platform, name);
    if (was == is) continue;
    notes.push_back(
        fmt::format("{} was {} and is now {}, so the bits may differ from an unbroken run's",
                    name == "arithmetic" ? "the arithmetic differs: its version" : name, was, is));
  }
}

bool stretches_schedule(const Options& options, const Resume& resume) {
  return schedule_follows_epochs(options) && options.epochs != recorded_number(resume, "epochs");
}

}  // namespace lockstep::train
