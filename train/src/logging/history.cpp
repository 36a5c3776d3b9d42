#include "logging/history.h"

#include <algorithm>
#include <sstream>

#include "lockstep/internal/digest.h"
#include "lockstep/internal/json_limits.h"
#include "lockstep/internal/stall.h"

#include "logging/json.h"
#include "loop/agreement.h"

namespace lockstep::train {

namespace fs = std::filesystem;

namespace {

/// The lines that a run which goes on from `progress` will not write again.
std::string metrics_up_to(const Progress& progress, const std::string& metrics) {
  std::string kept;
  std::istringstream lines(metrics);
  for (std::string line; std::getline(lines, line);) {
    Json record = internal::json_over_limits(line) ? Json() : Json::parse(line, nullptr, false);
    if (!record.is_object()) continue;  // A crash cut it short.
    const bool is_past = record["kind"] == "epoch" ? record["epoch"] <= progress.epochs_done
                                                   : record["step"] <= progress.step;
    if (is_past) kept += line + "\n";
  }
  return kept;
}

History read_history(const fs::path& folder, const Progress& progress, bool has_all_logs) {
  const internal::FileWait wait("reading", folder);
  std::vector<std::string> names = {best_name, metrics_name};
  if (has_all_logs) {
    names.emplace_back(trace_name);
    std::ranges::move(event_files_in(folder), std::back_inserter(names));
  }
  History history;
  for (const std::string& name : names) {
    if (fs::exists(folder / name)) history[name] = internal::read_whole_file(folder / name);
  }
  history[metrics_name] = metrics_up_to(progress, history[metrics_name]);
  return history;
}

std::string hash_of_file(const std::string& name, const std::string& bytes) {
  return internal::Digest().add(name + '\0').add(bytes).finish();
}

/// The names and contents, in turn, of the files that are not in all of the `lists` of hashes.
std::string pack_missing(const History& history, const std::vector<std::string>& lists) {
  if (std::ranges::all_of(lists, &std::string::empty)) return {};
  std::vector<std::string_view> missing;
  for (const auto& [name, bytes] : history) {
    const auto lacks_it = [hash = hash_of_file(name, bytes)](const std::string& list) {
      return !list.empty() && list.find(hash) == std::string::npos;
    };
    if (std::ranges::any_of(lists, lacks_it)) missing.insert(missing.end(), {name, bytes});
  }
  return pack_strings(missing);
}

}  // namespace

History history_of(const Resume& resume, const fs::path& own_folder) {
  const Checkpoint& checkpoint = resume.checkpoint;
  if (holds(own_folder, resume, true)) return read_history(own_folder, checkpoint.progress, true);
  History history = read_history(resume.path.parent_path(), checkpoint.progress, false);
  // The files beside a renamed checkpoint may be those of any run.
  const bool is_of_this_run =
      resume.path.filename() == checkpoint_name ||
      (history.contains(best_name) && internal::Digest().add(history.at(best_name)).finish() ==
                                          checkpoint.callbacks.get<std::string>(best_sha256_key));
  return is_of_this_run ? history : History{{metrics_name, ""}};
}

void spread_history(History history, const Resume& resume, const RunFolder& folder,
                    dist::ProcessGroup& group) {
  const bool is_source = group.rank() == resume.rank;
  History own;
  std::string hashes;  // Never empty for a folder, as every history has the metrics.
  succeed_together(group, [&] {
    if (!folder.is_open()) return;
    own = read_history(folder.locate(), resume.checkpoint.progress, true);
    if (is_source) return;
    for (const auto& [name, bytes] : own) hashes += hash_of_file(name, bytes) + ' ';
  });
  const std::vector<std::string> lists = dist::all_gather_strings(group, hashes);
  const std::string sent =
      from_rank(group, resume.rank, is_source ? pack_missing(history, lists) : "");
  succeed_together(group, [&] {
    if (!folder.is_open()) return;
    if (!is_source) {
      std::vector<std::string> files = unpack_strings(sent);
      for (size_t i = 0; i + 1 < files.size(); i += 2) history[files[i]] = std::move(files[i + 1]);
    }
    // On the disk they may still run past the checkpoint.
    history.insert(own.extract(metrics_name));
    for (const auto& [name, bytes] : history) {
      if (!own.contains(name) || own.at(name) != bytes) folder.write(name, bytes);
    }
  });
}

}  // namespace lockstep::train
