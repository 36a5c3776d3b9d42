#include "vision/splits.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/picture_folders.h"

namespace lockstep::vision {

namespace fs = std::filesystem;
using data::Split;
using internal::reject;

namespace {

std::string shown(const fs::path& path) {
  return internal::escape_controls(path.native());
}

std::optional<fs::path> split_or_none(const fs::path& root, Split split) {
  try {
    return data::find_split(root, split);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// Goes down while there is just one folder. Returns where it ends, and the folders there.
std::pair<fs::path, std::vector<std::string>> first_branching(fs::path folder) {
  constexpr int deepest = 8;
  std::vector<std::string> folders = data::list_folder(folder).folders;
  for (int depth = 0; depth < deepest && folders.size() == 1; ++depth) {
    folder /= folders.front();
    folders = data::list_folder(folder).folders;
  }
  return {folder, folders};
}

/// The folder just below or above `root` that has a training split, if there is one.
std::optional<fs::path> nearby_root(const fs::path& root, const std::vector<std::string>& folders) {
  constexpr size_t most_searched = 20;
  fs::path parent = (root / "..").lexically_normal();
  std::error_code unknown;
  if (const auto split = split_or_none(parent, Split::train);
      split && fs::equivalent(*split, root, unknown))
    return parent;
  for (size_t i = 0; i < std::min(folders.size(), most_searched); ++i) {
    if (split_in(root / folders[i], Split::train)) return root / folders[i];
  }
  return std::nullopt;
}

[[noreturn]] void refuse_unsplit(const fs::path& root, const data::FolderContents& contents) {
  if (const std::optional<fs::path> other = nearby_root(root, contents.folders))
    reject("{0} has no folder train, but {1} has; give {1} as DATA", shown(root), shown(*other));
  if (const std::optional<std::string> doubt = doubt_about_classes(root))
    reject("there is no folder train, and {}; otherwise add --val-fraction", *doubt);
  reject(
      "{} is not split into train and val, and has the folders {}; if those are the classes, add "
      "--val-fraction 0.2 to validate on a fifth of each",
      shown(root), data::list_quoted(contents.folders));
}

}  // namespace

std::optional<fs::path> split_in(const fs::path& root, Split split) {
  const std::optional<fs::path> folder = split_or_none(root, split);
  return folder && !data::list_folder(*folder).folders.empty() ? folder : std::nullopt;
}

fs::path training_folder(const fs::path& root, bool may_be_unsplit) {
  if (const std::optional<fs::path> folder = split_in(root, Split::train)) return *folder;
  std::error_code absent;
  const auto contents =
      is_directory(root, absent) ? data::list_folder(root) : data::FolderContents();
  if (contents.folders.empty() && !contents.pictures.empty()) {
    reject(
        "{} has pictures but no folders; move the pictures of each class into a folder of its name",
        shown(root));
  }
  const auto is_split = [&](const std::string& name) {
    return root / name == split_or_none(root, Split::train) ||
           root / name == split_or_none(root, Split::test);
  };
  // Splits that have no classes are themselves none.
  if (std::ranges::all_of(contents.folders, is_split)) return data::find_split(root, Split::train);
  // With the slash, samples are named by their paths from DATA, as those of a split are.
  if (may_be_unsplit) return root / "";
  if (split_in(root, Split::test)) return data::find_split(root, Split::train);
  refuse_unsplit(root, contents);
}

fs::path validation_folder(const fs::path& root) {
  try {
    return data::find_split(root, Split::test);
  } catch (const InputError& error) {
    if (!split_in(root, Split::train)) throw;
    reject("{}; --val-fraction 0.2 takes a fifth of the training pictures instead", error.what());
  }
}

void require_classes_at_top(const fs::path& folder, const fs::path& root,
                            const std::vector<std::string>& known) {
  const std::vector<std::string> classes = data::class_folders(folder);
  if (classes.size() > 1 || std::ranges::count(known, classes.front()) > 0) return;
  const auto [below, folders] = first_branching(folder / classes.front());
  if (folders.size() < 2) return;
  reject(
      "{} has the single class {}, but {} has the folders {}; {}, or keep the one class with "
      "--classes",
      shown(folder), data::list_quoted(classes), shown(below), data::list_quoted(folders),
      folder == root / "" ? "give that folder as DATA" : "if those are the classes, move them up");
}

void require_run_outside(const fs::path& root, const std::string& save_dir) {
  const fs::path folder = save_dir.empty() ? "runs" : save_dir;
  std::error_code unknown;
  const std::string way = fs::relative(fs::absolute(folder), root, unknown);
  const bool is_above_or_hidden = way.starts_with('.') && way != ".";
  if (way.empty() || is_above_or_hidden) return;
  reject(
      "the run would be saved in {}, but each folder in DATA ({}) counts as a class; give a "
      "--save-dir outside it",
      shown(folder), shown(fs::canonical(root, unknown)));
}

std::optional<std::string> doubt_about_classes(const fs::path& folder) {
  constexpr size_t most_searched = 20;
  const std::vector<std::string> classes = data::list_folder(folder).folders;
  std::set<std::string> seen(classes.begin(), classes.end());
  for (size_t i = 0; i < std::min(classes.size(), most_searched); ++i) {
    const auto [below, folders] = first_branching(folder / classes[i]);
    const auto is_seen = [&](const std::string& name) { return seen.contains(name); };
    if (std::ranges::count_if(folders, is_seen) > 1) {
      return fmt::format(
          "{} has the folders {}, whose names recur in {}; if those are the classes or the "
          "splits, arrange the pictures as DATA/train/CLASS and DATA/val/CLASS",
          shown(below), data::list_quoted(folders), shown(folder));
    }
    seen.insert(folders.begin(), folders.end());
  }
  return std::nullopt;
}

std::vector<std::string> without_repeats(std::vector<std::string> classes, const fs::path& folder) {
  std::map<std::string, int> times;
  for (const std::string& name : classes) ++times[name];
  for (const std::string& name : data::class_folders(folder)) {
    if (times[name] > 1)
      reject("--classes lists the folder {} more than once, so its label is unknown",
             data::list_quoted({name}));
  }
  for (size_t label = 0; label < classes.size(); ++label) {
    if (times[classes[label]] > 1) classes[label] += fmt::format(" (label {})", label);
  }
  return classes;
}

bool is_unsplit(const data::ImageFolder& pictures) {
  return !pictures.folder().has_filename();
}

std::vector<std::vector<int64_t>> samples_by_class(const data::ImageFolder& pictures) {
  std::vector<std::vector<int64_t>> samples(pictures.class_names().size());
  for (int64_t i = 0; i < pictures.size(); ++i) samples[pictures.label(i)].push_back(i);
  return samples;
}

HeldOut hold_out(const data::ImageFolder& all, double fraction) {
  if (fraction >= 1) reject("--val-fraction {} leaves nothing to train on", fraction);
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
  for (const std::vector<int64_t>& samples : samples_by_class(all)) {
    std::map<std::string, int64_t> by_hash;
    for (const int64_t i : samples)
      by_hash[internal::Digest().add(all.sample_name(i)).finish()] = i;
    const int64_t count = std::ssize(samples);
    const int64_t share = std::llround(fraction * static_cast<double>(count));
    int64_t left = std::min(std::max<int64_t>(share, 1), count - 1);
    for (const auto& [hash, index] : by_hash) (left-- > 0 ? validation : train).push_back(index);
  }
  if (validation.empty())
    reject("--val-fraction has nothing to hold out: no class in {} has two pictures",
           shown(all.folder()));
  std::ranges::sort(train);
  std::ranges::sort(validation);
  return {all.subset(std::move(train)), all.subset(std::move(validation))};
}

}  // namespace lockstep::vision
