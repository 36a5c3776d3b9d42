#include "lockstep/data/cifar.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "lockstep/internal/check.h"

#include "formats/archive.h"
#include "formats/cifar_batch.h"
#include "sets/catalog.h"
#include "sets/near_misses.h"
#include "sets/read.h"
#include "sets/search.h"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// The names in the Python edition. The binary edition adds ".bin".
std::vector<std::string> batch_names(DatasetName name, Split split) {
  if (name == DatasetName::cifar100) return {split == Split::train ? "train" : "test"};
  if (split == Split::test) return {"test_batch"};
  return {"data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"};
}

std::string batch_name_of(const fs::path& path) {
  return (path.extension() == ".bin" ? path.stem() : path.filename()).string();
}

bool is_batch(DatasetName name, Split split, const fs::path& path) {
  return std::ranges::count(batch_names(name, split), batch_name_of(path)) > 0;
}

Records parse_batch(DatasetName name, Source source) {
  return parse_cifar_batch(Input(std::move(source)),
                           name == DatasetName::cifar10 ? cifar10_format : cifar100_format);
}

std::optional<fs::path> find_batch(const fs::path& folder, const std::string& batch) {
  for (const char* extension : {".bin", ""}) {
    if (is_file(folder / (batch + extension))) return folder / (batch + extension);
  }
  return std::nullopt;
}

/// Many files are called train or test, so a folder's name or the contents must speak for them.
bool may_be_cifar100(const fs::path& path, const fs::path& root) {
  const fs::path below_root = path.lexically_relative(root);
  if (!below_root.has_parent_path() ||
      named_for(DatasetName::cifar100, below_root.string()) == NamedFor::wanted) {
    return true;
  }
  try {
    Input input(open_file(path));
    return resembles_cifar_batch(input, cifar100_format);
  } catch (const InputError&) {
    return false;
  }
}

bool is_tar_file(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  const bool is_tar = name.ends_with(".tar.gz") || name.ends_with(".tgz") || name.ends_with(".tar");
  return is_tar && !name.starts_with('.') && is_file(entry.path());
}

/// An archive whose name says nothing is judged by its first file, as it may be a huge other one.
bool is_archive_of(DatasetName name, const fs::path& path) {
  const NamedFor by_name = named_for(name, path.filename().string());
  if (by_name != NamedFor::nothing) return by_name == NamedFor::wanted;
  try {
    const fs::path first = Archive(path).next().value_or("");
    return named_for(name, first.string()) == NamedFor::wanted ||
           is_batch(name, Split::train, first) || is_batch(name, Split::test, first);
  } catch (const InputError&) {
    return false;
  }
}

std::vector<Records> read_archive(DatasetName name, const fs::path& path, Split split) {
  std::map<std::string, Records> found;
  Archive archive(path);
  while (const auto member = archive.next()) {
    if (is_batch(name, split, *member)) {
      found.insert_or_assign(batch_name_of(*member), parse_batch(name, archive.contents()));
    }
  }

  std::vector<Records> files;
  for (const std::string& batch : batch_names(name, split)) {
    if (!found.contains(batch)) {
      internal::reject("{}: is not all of {}: it holds no {}[.bin]", path.string(),
                       catalog(name).title, batch);
    }
    files.push_back(std::move(found.at(batch)));
  }
  return files;
}

TensorDataset load_cifar(DatasetName name, const fs::path& root, Split split) {
  return assemble(read_cifar(name, root, split), {cifar_channels, cifar_side, cifar_side},
                  catalog(name).class_names);
}

}  // namespace

std::vector<Records> read_cifar(DatasetName name, const fs::path& root, Split split) {
  if (is_file(root) && !is_other_format(root)) return read_archive(name, root, split);

  // Unpacked files come first, as they are quicker to read.
  Search search(name, root);
  const std::vector<std::string> batches = batch_names(name, split);
  const auto find_file = [&](const fs::path& folder, const std::string& batch) {
    const std::optional<fs::path> path = find_batch(folder, batch);
    return path && name == DatasetName::cifar100 && !may_be_cifar100(*path, root) ? std::nullopt
                                                                                  : path;
  };
  std::vector<Records> files;
  for (const fs::path& path : search.find_together(batches, find_file)) {
    files.push_back(parse_batch(name, open_file(path)));
  }
  if (!files.empty()) return files;

  for (const fs::path& folder : search.folders()) {
    for (const fs::path& path : entries_of(folder, is_tar_file)) {
      if (is_archive_of(name, path)) return read_archive(name, path, split);
    }
  }
  search.reject_as_missing(
      fmt::format("{}[.bin] or {}", batches.front(), catalog(name).files.front().name));
}

Cifar10::Cifar10(const fs::path& root, Split split)
    : TensorDataset(load_cifar(DatasetName::cifar10, root, split)) {}

Cifar100::Cifar100(const fs::path& root, Split split)
    : TensorDataset(load_cifar(DatasetName::cifar100, root, split)) {}

}  // namespace lockstep::data
