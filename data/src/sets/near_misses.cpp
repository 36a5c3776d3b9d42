#include "sets/near_misses.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "lockstep/internal/listing.h"

#include "sets/catalog.h"
#include "sets/folder_walk.h"
#include "sets/search.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

// clang-format off
constexpr auto other_formats = std::to_array<std::pair<std::string_view, std::string_view>>({
  {".csv", "CSV"}, {".tsv", "CSV"}, {".npz", "NumPy's format"}, {".npy", "NumPy's format"},
  {".parquet", "Parquet"}, {".arrow", "Arrow"}, {".arff", "ARFF"}, {".mat", "MATLAB's format"},
  {".h5", "HDF5"}, {".hdf5", "HDF5"}, {".pkl", "a pickle of this name"}, {".pt", "PyTorch's format"},
});
// clang-format on

/// In small letters, and without a last ".gz".
fs::path plain_name(const fs::path& file) {
  std::string name = file.filename();
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name.ends_with(".gz") ? name.substr(0, name.size() - 3) : name;
}

/// Empty if it is none of the other formats.
std::string_view other_format_of(const fs::path& file) {
  fs::path name = plain_name(file);
  if (name.extension() == ".zip") name = name.stem();
  for (const auto& [extension, format] : other_formats) {
    if (name.extension().native() == extension) return format;
  }
  return {};
}

bool is_one_of(const std::string& extension, std::string_view list) {
  return !extension.empty() &&
         fmt::format("{} ", list).find(extension + ' ') != std::string_view::npos;
}

bool is_cifar(DatasetName set) {
  return set == DatasetName::cifar10 || set == DatasetName::cifar100;
}

/// Which of our data sets the file seems to be part of.
std::optional<DatasetName> dataset_of(const fs::path& below_root) {
  const auto is_named_for = [&](DatasetName set) {
    return std::ranges::any_of(below_root, [&](const fs::path& part) {
      return named_for(set, part.native()) == NamedFor::wanted;
    });
  };
  const fs::path name = plain_name(below_root);
  if (name.native().starts_with("data_batch_")) return DatasetName::cifar10;
  if (name.native().ends_with("-ubyte")) {
    return is_named_for(DatasetName::fashion_mnist) ? DatasetName::fashion_mnist
                                                    : DatasetName::mnist;
  }
  if (name.has_extension() && !is_one_of(name.extension(), ".bin .tar .tgz")) return std::nullopt;
  for (const DatasetName set : {DatasetName::cifar100, DatasetName::cifar10}) {
    if (is_named_for(set)) return set;
  }
  return std::nullopt;
}

std::string how_to_train_on(DatasetName found, DatasetName wanted) {
  if (is_cifar(found) != is_cifar(wanted))
    return is_cifar(found) ? "CIFAR's files are for train_cifar" : "IDX files are for train_mnist";
  // In the order of DatasetName.
  constexpr std::array flag_values = {"mnist", "fashion-mnist", "cifar10", "cifar100"};
  return fmt::format("{} takes --dataset {}", catalog(found).title,
                     flag_values.at(static_cast<size_t>(found)));
}

/// Why a file that looks like a data set is of no use, and what it is for. Lower ranks are nearer
/// misses. The text is empty for any other file.
std::pair<int, std::string> verdict_on(DatasetName wanted, const fs::path& below_root) {
  const bool wants_cifar = is_cifar(wanted);
  const std::string extension = plain_name(below_root).extension();
  if (const std::string_view format = other_format_of(below_root); !format.empty()) {
    return {0, fmt::format("{} is not read, only the publisher's {}", format,
                           wants_cifar ? "binary or Python batches" : "IDX files")};
  }
  if (is_one_of(extension, picture_extensions))
    return {3, "pictures in a folder for each class are for train_imagenet"};

  for (const fs::path& part : below_root) {
    if (const std::string_view title = relative_of_mnist(part.native()); !title.empty())
      return {1, fmt::format("{} is another data set than {}", title, catalog(wanted).title)};
  }
  const DatasetName found = dataset_of(below_root).value_or(wanted);
  // Unless a folder says so, files with MNIST's names may as well be Fashion-MNIST's.
  const bool may_be_wanted = wanted == DatasetName::fashion_mnist && found == DatasetName::mnist &&
                             named_for(found, below_root.native()) != NamedFor::wanted;
  if (found != wanted && !may_be_wanted) return {1, how_to_train_on(found, wanted)};
  const bool is_tar = is_one_of(extension, ".tar .tgz");
  if (is_one_of(extension, ".zip .7z .rar .xz .bz2") || (is_tar && !wants_cifar))
    return {2, "such an archive must be unpacked first"};
  return {};
}

bool is_visible(const fs::directory_entry& entry) {
  return !entry.path().filename().native().starts_with('.');
}

bool is_visible_file(const fs::directory_entry& entry) {
  std::error_code ignored;
  return is_visible(entry) && entry.is_regular_file(ignored);
}

}  // namespace

bool is_other_format(const fs::path& file) {
  return !other_format_of(file).empty();
}

std::string describe_near_misses(DatasetName wanted, const fs::path& root,
                                 const std::vector<fs::path>& folders) {
  constexpr size_t enough_files = 5000;  // The root may hold all of ImageNet.
  constexpr size_t most_kinds = 3;
  std::vector<fs::path> files;
  if (is_file(root)) files.push_back(root);
  size_t looked_in = 0;
  for (; looked_in < folders.size() && files.size() < enough_files; ++looked_in) {
    const std::vector<fs::path> more = entries_of(folders[looked_in], is_visible_file);
    files.insert(files.end(), more.begin(), more.end());
  }

  std::map<std::pair<int, std::string>, std::vector<fs::path>> by_verdict;
  for (const fs::path& file : files) {
    const auto verdict =
        verdict_on(wanted, file == root ? root.filename() : file.lexically_relative(root));
    if (!verdict.second.empty()) by_verdict[verdict].push_back(file);
  }
  while (by_verdict.size() > most_kinds) by_verdict.erase(std::prev(by_verdict.end()));
  std::string text;
  for (const auto& [verdict, found] : by_verdict) {
    const bool is_count_whole = looked_in == folders.size();
    text += fmt::format("{}found {}, but {}", text.empty() ? "" : "; ",
                        is_count_whole ? list_paths(found, 2) : list_paths({found.front()}),
                        verdict.second);
  }
  if (!text.empty()) return text;

  std::vector<fs::path> names = entries_of(root, is_visible);
  for (fs::path& name : names) name = name.filename();
  std::error_code ignored;
  if (names.empty()) return fs::is_empty(root, ignored) ? "it is empty" : "";
  return fmt::format("{} holds {}", list_paths({root}), list_paths(names));
}

std::string list_paths(const std::vector<fs::path>& paths, size_t most) {
  return internal::list_first(most, paths, [](const fs::path& path) { return path.string(); });
}

}  // namespace lockstep::data
