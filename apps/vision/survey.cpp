#include "vision/survey.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "lockstep/internal/escape.h"
#include "lockstep/internal/picture_folders.h"

#include "vision/splits.h"

namespace lockstep::vision {
namespace {

using Names = std::vector<std::string>;

int64_t count_in(const CountedSplit& split, size_t label) {
  return label < split.counts.size() ? split.counts[label] : 0;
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
                    top.pictures.size(), data::list_quoted({top.pictures.front().filename()})));
  }
  if (const auto doubt = doubt_about_classes(pictures.folder())) warnings.push_back(*doubt);
  return warnings;
}

Names warnings_on_classes(const CountedSplit& train, const CountedSplit& validation) {
  Names warnings;
  if (const Names all = validation.pictures.class_names(); all.size() == 1)
    warnings.push_back(data::list_quoted(all) + " is the only class, so any model scores 100%");
  if (const Names names = classes_only_in(train, validation); !names.empty())
    warnings.push_back("the scores say nothing of " + data::list_quoted(names) +
                       ", which validation has no pictures of");
  if (const Names names = classes_only_in(validation, train); !names.empty())
    warnings.push_back("training has no pictures of " + data::list_quoted(names) +
                       ", which validation has");
  return warnings;
}

std::optional<std::string> note_on_unused_folders(const std::vector<CountedSplit>& splits) {
  if (is_unsplit(splits.front().pictures)) return std::nullopt;
  const std::filesystem::path root = splits.front().pictures.folder().parent_path();
  Names unused = data::list_folder(root).folders;
  for (const CountedSplit& split : splits)
    std::erase(unused, split.pictures.folder().filename().string());
  if (unused.empty()) return std::nullopt;
  return "folders of DATA that are not read: " + data::list_quoted(unused);
}

}  // namespace lockstep::vision
