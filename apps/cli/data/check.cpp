#include "lockstep/internal/check.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <limits>
#include <optional>
#include <set>
#include <vector>

#include <unistd.h>

#include "lockstep/data/image_folder.h"
#include "lockstep/data/loader.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/picture_folders.h"
#include "lockstep/tensor/cpu.h"

#include "commands.h"
#include "data/sheet.h"
#include "vision/class_list.h"
#include "vision/duplicates.h"
#include "vision/splits.h"
#include "vision/survey.h"

namespace lockstep::cli {
namespace {

namespace fs = std::filesystem;
using internal::escape_controls;
using vision::CountedSplit;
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

/// Reading a sample checks its file. The label tells whether it has an EXIF rotation.
class Inspection final : public data::Dataset {
 public:
  explicit Inspection(const data::ImageFolder& pictures) : pictures_(pictures) {}

  int64_t size() const override { return pictures_.size(); }
  data::Sample get(int64_t index) const override {
    return {Tensor::zeros({1}), data::has_exif_rotation(pictures_.sample_path(index)) ? 1 : 0};
  }

 private:
  const data::ImageFolder& pictures_;
};

void warn(const std::string& warning) {
  std::fflush(stdout);
  fmt::print(stderr, "warning: {}\n", warning);
}

/// Also says what it leaves out.
data::ImageFolder open(const fs::path& folder, const DataOptions& options, const Names& classes) {
  data::ImageFolder pictures(folder, {.classes = classes, .pictures = options.pictures});
  if (const std::string list = data::list_extensions(pictures.ignored_files()); !list.empty()) {
    const fs::path name = vision::is_unsplit(pictures) ? folder : folder.filename();
    fmt::print("{}: files ignored for their extension: {}\n\n", escape_controls(name.native()),
               list);
  }
  std::ranges::for_each(vision::warnings_on_layout(pictures), warn);
  return pictures;
}

data::ImageFolder open_training(const DataOptions& options, Problems& problems) {
  const fs::path folder = vision::training_folder(options.root, true);
  const bool is_listed = !options.classes_file.empty();
  const Names listed = is_listed ? vision::read_class_list(options.classes_file) : Names();
  vision::require_classes_at_top(folder, options.root, listed);
  if (is_listed) return open(folder, options, vision::without_repeats(listed, folder));
  // With the classes given, an empty one does not end the check.
  const Names classes = data::class_folders(folder);
  const CountedSplit split(open(folder, options, classes));
  for (size_t label = 0; label < classes.size(); ++label) {
    if (split.counts[label] > 0) continue;
    problems.add(escape_controls(
        fmt::format("{} has no pictures of the class '{}'", folder.native(), classes[label])));
  }
  return split.pictures;
}

/// Classes that training lacks are added after its own, so that their files are checked too.
std::optional<CountedSplit> open_validation(const DataOptions& options,
                                            const data::ImageFolder& train, Problems& problems) {
  fs::path folder;
  try {
    if (vision::is_unsplit(train)) internal::reject("DATA is not split into train and val");
    folder = data::find_split(options.root, data::Split::test);
  } catch (const InputError& error) {
    fmt::print("Training will need --val-fraction or --no-validate: {}\n", error.what());
    return std::nullopt;
  }
  try {
    Names classes = train.class_names();
    const std::set<std::string> known(classes.begin(), classes.end());
    for (const std::string& name : data::class_folders(folder)) {
      if (known.contains(name)) continue;
      problems.add(escape_controls(
          fmt::format("{} has the class '{}', which training lacks", folder.native(), name)));
      classes.push_back(name);
    }
    return CountedSplit(open(folder, options, classes));
  } catch (const InputError& error) {
    problems.add(error.what());
    return std::nullopt;
  }
}

std::vector<CountedSplit> open_splits(const DataOptions& options, Problems& problems) {
  const data::ImageFolder train = open_training(options, problems);
  if (options.val_fraction > 0) {
    const vision::HeldOut parts = vision::hold_out(train, options.val_fraction);
    return {CountedSplit(parts.train, "train"), CountedSplit(parts.validation, "held out")};
  }
  if (auto validation = open_validation(options, train, problems))
    return {CountedSplit(train), *std::move(validation)};
  return {CountedSplit(train)};
}

void show_samples(const data::ImageFolder& pictures, const std::string& file, Problems& problems) {
  try {
    fmt::print("{}", write_sheet(pictures, file));
  } catch (const Error& error) {
    problems.add(escape_controls(error.what()) + "; name another file with --sheet");
  }
}

/// Returns how many have an EXIF rotation.
int64_t read_every_picture(const CountedSplit& split, int workers, Problems& problems) {
  const Inspection inspection(split.pictures);
  const data::ValidationSampler in_order(inspection.size());
  data::Loader loader(inspection, in_order,
                      {.batch_size = 32,
                       .workers = workers > 0 ? workers : cpu::available_cores(),
                       .on_bad_picture = data::OnBadPicture::leave_out});
  const bool show_progress = isatty(STDERR_FILENO) != 0;
  int64_t good = 0;
  int64_t bad = 0;
  int64_t rotated = 0;
  for (const data::Batch& batch : loader.epoch(0)) {
    good += std::ssize(batch.indices);
    bad += std::ssize(batch.skipped);
    if (!batch.indices.empty()) rotated += std::ranges::count(batch.labels.to_vector<int64_t>(), 1);
    for (const data::SkippedSample& skipped : batch.skipped) problems.add(skipped.cause);
    // Whatever is printed next is longer, and overwrites this.
    if (show_progress) fmt::print(stderr, "{}/{}\r", good + bad, inspection.size());
  }
  fmt::print("{}: {} readable, {} bad, {} with an EXIF rotation\n", split.name, good, bad, rotated);
  return rotated;
}

void list_duplicates(const CountedSplit& train, const CountedSplit& validation) {
  const auto duplicates = vision::find_duplicates(train.pictures, validation.pictures);
  if (!duplicates || duplicates->empty()) return;
  fmt::print("\nIn both splits:\n");
  for (const auto& [one, other] : *duplicates)
    fmt::print("  {} = {}\n", escape_controls(one), escape_controls(other));
  warn(vision::warning_on(*duplicates));
}

}  // namespace

train::Outcome check_data(const DataOptions& options) {
  Problems problems;
  const std::vector<CountedSplit> splits = open_splits(options, problems);
  fmt::print("{}\n\n", vision::table_of_counts(splits, std::numeric_limits<size_t>::max()));
  if (const auto note = vision::note_on_unused_folders(splits)) fmt::print("note: {}\n\n", *note);
  std::ranges::for_each(vision::warnings_on_classes(splits.front(), splits.back()), warn);

  // The sheet comes first, to be looked at while the rest runs.
  show_samples(splits.front().pictures, options.sheet, problems);
  int64_t rotated = 0;
  for (const CountedSplit& split : splits) {
    std::fflush(stdout);
    rotated += read_every_picture(split, options.workers, problems);
  }
  if (rotated > 0 && !options.pictures.exif_orientation)
    fmt::print("To turn those upright, train with --exif-orientation or --recipe finetune.\n");
  if (splits.size() > 1) list_duplicates(splits.front(), splits.back());
  std::fflush(stdout);
  const auto& [count, first] = problems;
  if (count == 0) return {};
  return {train::status_bad_input,
          count == 1 ? first : fmt::format("{} problems, first: {}", count, first)};
}

}  // namespace lockstep::cli
