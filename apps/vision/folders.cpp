#include "vision/folders.h"

#include <algorithm>

#include <fmt/format.h>

#include "lockstep/internal/picture_folders.h"

#include "vision/class_list.h"
#include "vision/duplicates.h"
#include "vision/splits.h"
#include "vision/survey.h"

namespace lockstep::vision {

namespace fs = std::filesystem;
using data::Split;
using Naming = Folders::Naming;

namespace {

class FolderOpener {
 public:
  FolderOpener(train::Setup& setup, std::vector<std::string> classes)
      : setup_(setup), root_(setup.options.data), classes_(std::move(classes)) {}

  Folders held_out(double fraction) {
    const Naming naming = classes_.empty() ? Naming::by_training : Naming::listed;
    HeldOut parts = hold_out(open(training_folder(root_, true)), fraction);
    if (setup_.options.evaluate) return {{}, std::move(parts.validation), naming};
    return {std::move(parts.train), std::move(parts.validation), naming};
  }

  Folders for_training() {
    const bool validates = !setup_.options.no_validate;
    Folders folders{.naming = classes_.empty() ? Naming::by_training : Naming::listed};
    folders.train = open(training_folder(root_, !validates));
    if (validates) folders.validation = open(validation_folder(root_));
    return folders;
  }

  Folders for_evaluation() {
    const std::optional<fs::path> train = split_in(root_, Split::train);
    const bool is_unsplit = !train && !split_in(root_, Split::test);
    const fs::path folder = is_unsplit ? training_folder(root_, true) : validation_folder(root_);
    if (is_unsplit) {
      setup_.notes.emplace_back(
          "DATA has no splits, so all of it is validated; if the weights were trained on it, give "
          "their --val-fraction again");
    }
    if (!classes_.empty()) return {{}, open(folder), Naming::listed};
    // Numbering the validation's own folders would shift the labels if one is missing.
    require_classes_at_top(train.value_or(folder), root_, {});
    classes_ = data::class_folders(train.value_or(folder));
    return {{}, open(folder), train ? Naming::by_training : Naming::by_validation};
  }

 private:
  /// The first folder settles the classes, if they are not known.
  data::ImageFolder open(const fs::path& folder) {
    if (folder == root_ / "") require_run_outside(root_, setup_.options.save_dir);
    require_classes_at_top(folder, root_, classes_);
    data::ImageFolder pictures(
        folder, {without_repeats(classes_, folder),
                 {.exif_orientation = setup_.options.get<bool>("exif-orientation")}});
    classes_ = pictures.class_names();
    if (const data::ExtensionCounts& others = pictures.ignored_files(); !others.empty())
      setup_.warnings.push_back(folder.string() + ": " + data::warning_on_extensions(others));
    std::ranges::move(warnings_on_layout(pictures), std::back_inserter(setup_.warnings));
    return pictures;
  }

  train::Setup& setup_;
  fs::path root_;
  std::vector<std::string> classes_;
};

void note_imbalance(train::Setup& setup, std::vector<int64_t> counts) {
  constexpr int64_t notable_ratio = 3;
  std::erase(counts, 0);
  const auto [fewest, most] = std::ranges::minmax(counts);
  if (most < notable_ratio * fewest || setup.options.get<bool>("balanced")) return;
  setup.notes.push_back(fmt::format(
      "the classes have from {} to {} training pictures; --balanced draws them equally often",
      fewest, most));
}

void describe(train::Setup& setup, const Folders& folders, bool holds_out) {
  constexpr size_t most_rows = 20;
  std::vector<CountedSplit> splits;
  if (folders.train) splits.emplace_back(*folders.train, holds_out ? "train" : "");
  if (folders.validation) splits.emplace_back(*folders.validation, holds_out ? "held out" : "");
  setup.notes.push_back(fmt::format("the classes in {} are\n{}", setup.options.data,
                                    table_of_counts(splits, most_rows)));
  std::ranges::move(warnings_on_classes(splits.front(), splits.back()),
                    std::back_inserter(setup.warnings));
  if (!folders.train) return;
  if (const auto note = note_on_unused_folders(splits)) setup.notes.push_back(*note);
  note_imbalance(setup, splits.front().counts);
}

}  // namespace

Folders open_folders(train::Setup& setup, const std::vector<std::string>& stored_classes) {
  const train::Options& options = setup.options;
  const auto list = options.get<std::string>("classes");
  const std::vector<std::string> classes = list.empty() ? stored_classes : read_class_list(list);
  if (const auto warning = warning_on_order(classes, stored_classes))
    setup.warnings.push_back(*warning);
  const auto fraction = options.get<double>("val-fraction");
  FolderOpener opener(setup, classes);
  Folders folders;
  if (fraction > 0) {
    folders = opener.held_out(fraction);
  } else {
    folders = options.evaluate ? opener.for_evaluation() : opener.for_training();
  }
  describe(setup, folders, fraction > 0);
  return folders;
}

void warn_of_duplicates(train::Context& run, const Folders& folders) {
  constexpr int64_t most_pictures = 100'000;
  constexpr uint64_t most_bytes = uint64_t{1} << 30;
  if (!folders.train || !folders.validation) return;
  run.on_rank_zero([&, &train = *folders.train, &validation = *folders.validation] {
    const auto found = train.size() + validation.size() <= most_pictures
                           ? find_duplicates(train, validation, most_bytes)
                           : std::nullopt;
    if (!found) {
      run.print(
          "note: there is too much data to look for pictures in both splits; `lockstep data` does");
    } else if (!found->empty()) {
      run.warn(warning_on(*found) + "; `lockstep data` lists them");
    }
  });
}

}  // namespace lockstep::vision
