#include "vision/survey.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "lockstep/internal/escape.h"
#include "lockstep/internal/picture_folders.h"

namespace lockstep::vision {
namespace {

using Names = std::vector<std::string>;

int64_t count_in(const CountedSplit& split, size_t label) {
  return label < split.counts.size() ? split.counts[label] : 0;
}

/// The folders that every class has, if there are several and it has no others.
Names common_subfolders(const std::filesystem::path& folder, const Names& classes) {
  Names common = data::list_folder(folder / classes.front()).folders;
  const auto has_the_same = [&](const std::string& name) {
    return data::list_folder(folder / name).folders == common;
  };
  const bool is_common = classes.size() > 1 && common.size() > 1;
  return is_common && std::ranges::all_of(classes, has_the_same) ? common : Names();
}

Names classes_only_in(const CountedSplit& split, const CountedSplit& other) {
  const Names all = split.pictures.class_names();
  Names names;
  for (size_t label = 0; label < all.size(); ++label) {
    if (count_in(split, label) > 0 && count_in(other, label) == 0) names.push_back(all[label]);
  }
  return names;
}

}  // namespace

CountedSplit::CountedSplit(data::ImageFolder set, const std::string& title)
    : pictures(std::move(set)),
      name(title.empty() ? pictures.folder().filename().string() : title),
      counts(pictures.class_names().size()) {
  if (name.empty()) name = "pictures";
  for (int64_t i = 0; i < pictures.size(); ++i) ++counts[pictures.label(i)];
}

// The name is last, so that the columns line up whatever its width on the screen.
std::string table_of_counts(const std::vector<CountedSplit>& splits, size_t most_rows) {
  const Names classes = splits.back().pictures.class_names();
  std::vector<size_t> labels(classes.size());
  std::iota(labels.begin(), labels.end(), 0);
  if (labels.size() > most_rows) {
    std::erase_if(labels, [&](size_t label) {
      return count_in(splits.front(), label) + count_in(splits.back(), label) == 0;
    });
  }
  const size_t empty = classes.size() - labels.size();
  const size_t rows = std::min(labels.size(), most_rows);

  std::string text = "label";
  for (const CountedSplit& split : splits) text += fmt::format("{:>12}", split.name);
  text += "  class\n";
  for (size_t row = 0; row < rows; ++row) {
    const size_t label = labels[row];
    text += fmt::format("{:>5}", label < splits[0].counts.size() ? std::to_string(label) : "none");
    for (const CountedSplit& split : splits) text += fmt::format("{:>12}", count_in(split, label));
    text += fmt::format("  {}\n", internal::escape_controls(classes[label]));
  }
  if (rows < labels.size())
    text += fmt::format("  and {} more, which `lockstep data` lists\n", labels.size() - rows);
  if (empty > 0) text += fmt::format("  and {} with no pictures\n", empty);
  text += "total";
  for (const CountedSplit& split : splits) text += fmt::format("{:>12}", split.pictures.size());
  return text;
}

Names warnings_on_layout(const data::ImageFolder& pictures) {
  const std::string folder = internal::escape_controls(pictures.folder().native());
  const data::FolderContents top = data::list_folder(pictures.folder());
  Names warnings;
  if (!top.pictures.empty()) {
    warnings.push_back(
        fmt::format("{}: pictures left out for lying in no class's folder: {}, such as {}", folder,
                    top.pictures.size(), data::list_some({top.pictures.front().filename()})));
  }
  if (const Names common = common_subfolders(pictures.folder(), top.folders); !common.empty()) {
    warnings.push_back(fmt::format(
        "{}: the classes are {}, but each has the folders {}; if those are the classes or the "
        "splits, arrange the pictures as DATA/train/CLASS and DATA/val/CLASS",
        folder, data::list_some(top.folders), data::list_some(common)));
  }
  return warnings;
}

Names warnings_on_classes(const CountedSplit& train, const CountedSplit& validation) {
  Names warnings;
  if (const Names all = validation.pictures.class_names(); all.size() == 1)
    warnings.push_back(data::list_some(all) + " is the only class, so any model scores 100%");
  if (const Names names = classes_only_in(train, validation); !names.empty())
    warnings.push_back("the scores say nothing of " + data::list_some(names) +
                       ", which validation has no pictures of");
  if (const Names names = classes_only_in(validation, train); !names.empty())
    warnings.push_back("training has no pictures of " + data::list_some(names) +
                       ", which validation has");
  return warnings;
}

}  // namespace lockstep::vision
