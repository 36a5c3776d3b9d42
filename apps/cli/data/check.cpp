#include "lockstep/internal/check.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <vector>

#include <unistd.h>

#include "lockstep/data/image_folder.h"
#include "lockstep/data/loader.h"
#include "lockstep/internal/escape.h"
#include "lockstep/tensor/cpu.h"

#include "commands.h"
#include "data/sheet.h"

namespace lockstep::cli {
namespace {

namespace fs = std::filesystem;
using internal::escape_controls;
using Names = std::vector<std::string>;

struct Problems {
  /// Prints it at once.
  void add(const std::string& problem) {
    fmt::print("{}\n", problem);
    std::fflush(stdout);
    if (count++ == 0) first = problem;
  }

  int64_t count = 0;
  std::string first;
};

struct CountedSplit {
  CountedSplit(const fs::path& folder, const data::ImageFolderOptions& options)
      : pictures(folder, options), name(folder.filename()), counts(options.classes.size()) {
    for (int64_t i = 0; i < pictures.size(); ++i) ++counts[pictures.label(i)];
  }

  data::ImageFolder pictures;
  std::string name;
  std::vector<int64_t> counts;
};

/// Classes that training lacks are added after its own, so that their files are checked too.
std::optional<CountedSplit> open_validation(const DataOptions& options, Names classes,
                                            Problems& problems) {
  fs::path folder;
  try {
    folder = data::find_split(options.root, data::Split::test);
  } catch (const InputError& error) {
    fmt::print("Training will need --no-validate: {}\n", error.what());
    return std::nullopt;
  }
  try {
    const auto known = std::ssize(classes);
    for (const std::string& name : data::class_folders(folder)) {
      if (std::binary_search(classes.begin(), classes.begin() + known, name)) continue;
      problems.add(escape_controls(
          fmt::format("{} has the class '{}', which training lacks", folder.native(), name)));
      classes.push_back(name);
    }
    return CountedSplit(folder, {.classes = classes, .pictures = options.pictures});
  } catch (const InputError& error) {
    problems.add(error.what());
    return std::nullopt;
  }
}

/// The name is last, so that the columns line up whatever its width on the screen.
void print_counts(const std::vector<CountedSplit>& splits) {
  const Names classes = splits.back().pictures.class_names();
  fmt::print("label");
  for (const CountedSplit& split : splits) fmt::print("{:>12}", split.name);
  fmt::print("  class\n");
  for (size_t label = 0; label < classes.size(); ++label) {
    fmt::print("{:>5}", label < splits.front().counts.size() ? std::to_string(label) : "none");
    for (const CountedSplit& split : splits) {
      fmt::print("{:>12}", label < split.counts.size() ? split.counts[label] : 0);
    }
    fmt::print("  {}\n", escape_controls(classes[label]));
  }
  fmt::print("total");
  for (const CountedSplit& split : splits) fmt::print("{:>12}", split.pictures.size());
  fmt::print("\n\n");
}

void print_ignored_files(const CountedSplit& split) {
  constexpr int most_kinds = 10;
  std::string list;
  for (int kinds = 0; const auto& [extension, count] : split.pictures.ignored_files()) {
    if (++kinds > most_kinds) {
      list += ", and others";
      break;
    }
    list += fmt::format("{}{} {}", list.empty() ? "" : ", ", count,
                        extension.empty() ? "with no extension" : escape_controls(extension));
  }
  if (!list.empty()) fmt::print("{}: files ignored for their extension: {}\n\n", split.name, list);
}

void show_samples(const data::ImageFolder& pictures, const std::string& file, Problems& problems) {
  try {
    const Names rows = write_sheet(pictures, file);
    if (rows.empty()) return;
    fmt::print("Wrote {}. A row has the validation crop, then augmented samples, of:\n",
               escape_controls(file));
    for (const std::string& path : rows) fmt::print("  {}\n", escape_controls(path));
    fmt::print("\n");
  } catch (const Error& error) {
    problems.add(escape_controls(error.what()) + "; name another file with --sheet");
  }
}

void read_every_picture(const CountedSplit& split, int workers, Problems& problems) {
  const int64_t total = split.pictures.size();
  const data::ValidationSampler in_order(total);
  data::Loader loader(split.pictures, in_order,
                      {.batch_size = 32,
                       .workers = workers > 0 ? workers : cpu::available_cores(),
                       .transform = data::compose({data::resize(16), data::center_crop(1)}),
                       .on_bad_picture = data::OnBadPicture::leave_out});
  const bool show_progress = isatty(STDERR_FILENO) != 0;
  int64_t good = 0;
  int64_t bad = 0;
  for (const data::Batch& batch : loader.epoch(0)) {
    good += std::ssize(batch.indices);
    bad += std::ssize(batch.skipped);
    for (const data::SkippedSample& skipped : batch.skipped) problems.add(skipped.cause);
    // Whatever is printed next is longer, and overwrites this.
    if (show_progress) fmt::print(stderr, "{}/{}\r", good + bad, total);
  }
  fmt::print("{}: {} readable, {} bad\n", split.name, good, bad);
}

}  // namespace

train::Outcome check_data(const DataOptions& options) {
  const fs::path train = data::find_split(options.root, data::Split::train);
  const Names classes = data::class_folders(train);
  Problems problems;
  // With the classes given, an empty one does not end the check.
  std::vector<CountedSplit> splits{{train, {.classes = classes, .pictures = options.pictures}}};
  for (size_t label = 0; label < classes.size(); ++label) {
    if (splits.front().counts[label] > 0) continue;
    problems.add(escape_controls(
        fmt::format("{} has no pictures of the class '{}'", train.native(), classes[label])));
  }
  if (auto validation = open_validation(options, classes, problems)) {
    splits.push_back(std::move(*validation));
  }
  print_counts(splits);
  for (const CountedSplit& split : splits) print_ignored_files(split);

  // The sheet comes first, to be looked at while the rest runs.
  show_samples(splits.front().pictures, options.sheet, problems);
  for (const CountedSplit& split : splits) {
    std::fflush(stdout);
    read_every_picture(split, options.workers, problems);
  }
  std::fflush(stdout);
  const auto& [count, first] = problems;
  if (count == 0) return {};
  return {train::status_bad_input,
          count == 1 ? first : fmt::format("{} problems, first: {}", count, first)};
}

}  // namespace lockstep::cli
