#include "checkpoint/newest.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include <fmt/ranges.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/stall.h"

#include "checkpoint/run_id.h"
#include "logging/run_folder.h"
#include "loop/agreement.h"

namespace lockstep::train {

namespace fs = std::filesystem;

namespace {

/// What a rank has found in its folder.
struct Candidate {
  bool is_whole() const { return !checksum.empty(); }
  /// Of two copies of a checkpoint, the one with the longer log beside it is the better.
  auto age() const { return std::tuple(is_whole(), step, epochs_done, log_bytes); }

  std::string path{};    ///< Empty if there is no checkpoint.
  std::string run_id{};  ///< Empty if even the header is damaged.
  std::string checksum{};
  std::string damage{};
  int64_t step = 0;
  int64_t epochs_done = 0;
  int64_t log_bytes = 0;
};

std::vector<Candidate> gather_candidates(dist::ProcessGroup& group, const Candidate& own) {
  const std::string packed =
      pack_strings({own.path, own.run_id, own.checksum, own.damage, std::to_string(own.step),
                    std::to_string(own.epochs_done), std::to_string(own.log_bytes)});
  std::vector<Candidate> all;
  for (const std::string& bytes : dist::all_gather_strings(group, packed)) {
    const std::vector<std::string> field = unpack_strings(bytes);
    all.push_back({field.at(0), field.at(1), field.at(2), field.at(3), std::stoll(field.at(4)),
                   std::stoll(field.at(5)), std::stoll(field.at(6))});
  }
  return all;
}

/// Reads a whole checkpoint into `resume`.
Candidate examine(const Task& task, const fs::path& folder, Resume& resume) {
  const fs::path path = folder / checkpoint_name;
  if (is_absent(path)) return {};
  Candidate found{.path = path};
  // A later release's checkpoint, or a file of weights, is not damaged and must not be replaced.
  if (const std::optional<Checkpoint> header = read_checkpoint_header(path)) {
    found.run_id = run_id_of(task, *header);
    found.step = header->progress.step;
    found.epochs_done = header->progress.epochs_done;
  }
  try {
    resume.bytes = read_checkpoint_file(path);
    resume.checkpoint = decode_or_refuse(path, resume.bytes);
    found.checksum = checksum_in(resume.bytes);
  } catch (const InputError& error) {
    found.damage = error.what();
  }
  const internal::FileWait wait("looking for", folder);
  std::error_code has_none;
  const uintmax_t size = fs::file_size(folder / metrics_name, has_none);
  found.log_bytes = has_none ? 0 : static_cast<int64_t>(size);
  return found;
}

bool can_enter(const fs::path& folder) {
  const internal::FileWait wait("looking for", folder);
  return access(folder.c_str(), X_OK) == 0;
}

/// A line for each text that is not empty: describe(the text, the ranks that have it).
template <typename Describe>
std::vector<std::string> each_distinct(const std::vector<std::string>& by_rank,
                                       const Describe& describe) {
  std::vector<std::string> lines;
  for (auto text = by_rank.begin(); text != by_rank.end(); ++text) {
    if (!text->empty() && std::find(by_rank.begin(), text, *text) == text)
      lines.push_back(describe(*text, ranks_with(*text, by_rank)));
  }
  return lines;
}

void require_one_run(const std::vector<Candidate>& all, const std::string& run_id) {
  const auto is_other = [&](const Candidate& one) {
    return !one.run_id.empty() && one.run_id != run_id;
  };
  if (std::ranges::none_of(all, is_other)) return;
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const Candidate& one : all) {
    names.push_back(one.run_id.empty()
                        ? ""
                        : fmt::format("{} (run {}, step {})", one.path, one.run_id, one.step));
  }
  const auto place = [](const std::string& name, const std::string& ranks) {
    return name + " on " + ranks;
  };
  internal::reject(
      "the save folders hold checkpoints of different runs: {}; move away those that are not to go "
      "on, or choose another --save-dir",
      fmt::join(each_distinct(names, place), ", and "));
}

std::vector<std::string> warnings_of_damage(const std::vector<Candidate>& all) {
  std::vector<std::string> causes(all.size());
  std::ranges::transform(all, causes.begin(), &Candidate::damage);
  return each_distinct(causes, [](const std::string& cause, const std::string& ranks) {
    return fmt::format("passing over the checkpoint on {}: {}", ranks, cause);
  });
}

}  // namespace

std::optional<Resume> newest_checkpoint(const Task& task, const fs::path& folder,
                                        dist::ProcessGroup& group) {
  Resume resume;
  Candidate own;
  succeed_together(group, [&] {
    // Only rank 0 must have a folder. The others are warned of when the folders are opened.
    if (!folder.empty() && (group.rank() == 0 || can_enter(folder)))
      own = examine(task, folder, resume);
  });
  const std::vector<Candidate> all = gather_candidates(group, own);
  const auto newest = std::ranges::max_element(all, {}, &Candidate::age);
  if (!newest->is_whole()) {
    succeed_together(group, [&] {
      if (!own.damage.empty()) throw InputError(own.damage);
    });
    return std::nullopt;
  }
  require_one_run(all, newest->run_id);

  resume.path = newest->path;
  resume.rank = static_cast<int>(newest - all.begin());
  resume.warnings = warnings_of_damage(all);
  if (!own.path.empty()) resume.own = own.is_whole() ? Resume::Own::behind : Resume::Own::damaged;
  if (std::ranges::count(all, newest->checksum, &Candidate::checksum) == group.size())
    return resume;
  resume.bytes = from_rank(group, resume.rank, std::move(resume.bytes));
  succeed_together(group, [&] {
    if (own.checksum == newest->checksum) return;
    resume.checkpoint = {};  // Or memory would hold two.
    resume.checkpoint = decode_or_refuse(resume.path, resume.bytes);
  });
  return resume;
}

bool is_behind(const Task& task, const fs::path& folder, const Checkpoint& checkpoint) {
  try {
    const std::optional<Checkpoint> own = read_checkpoint_header(folder / checkpoint_name);
    return own && run_id_of(task, *own) == run_id_of(task, checkpoint) &&
           own->progress.step <= checkpoint.progress.step;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace lockstep::train
