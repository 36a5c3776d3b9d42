#include "lockstep/data/image_folder.h"

#include <algorithm>
#include <deque>
#include <fstream>
#include <map>
#include <string_view>

#include <strings.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/picture_folders.h"
#include "lockstep/internal/stall.h"

#include "sets/folder_walk.h"

namespace lockstep::data {

namespace fs = std::filesystem;
using internal::escape_controls;
using internal::reject;

/// Holds names end to end, in blocks that never move. A string each would take twice the memory.
class NameStore {
 public:
  const char* add(std::string_view name) {
    if (blocks_.empty() || blocks_.back().size() + name.size() >= blocks_.back().capacity()) {
      blocks_.emplace_back().reserve(std::max<size_t>(name.size() + 1, 1 << 16));
    }
    std::string& block = blocks_.back();
    const size_t start = block.size();
    block.append(name).push_back('\0');
    return block.data() + start;
  }

 private:
  std::deque<std::string> blocks_;
};

namespace {

/// The label of each folder.
std::vector<int64_t> match_classes(const fs::path& root, const std::vector<std::string>& folders,
                                   const std::vector<std::string>& classes) {
  std::map<std::string_view, int64_t> label_of;
  for (const std::string& name : classes) {
    if (!label_of.emplace(name, std::ssize(label_of)).second) {
      reject("ImageFolder: the class '{}' is given twice", escape_controls(name));
    }
  }
  std::vector<int64_t> labels;
  std::vector<std::string> unknown;
  for (const std::string& name : folders) {
    if (const auto found = label_of.find(name); found != label_of.end()) {
      labels.push_back(found->second);
    } else {
      unknown.push_back(name);
    }
  }
  if (!unknown.empty()) {
    reject("{} has the unknown class{} {}; the {} known classes are {}",
           escape_controls(root.native()), unknown.size() == 1 ? "" : "es", list_quoted(unknown),
           classes.size(), list_quoted(classes));
  }
  return labels;
}

}  // namespace

fs::path find_split(const fs::path& root, Split split) {
  auto names = split == Split::train ? std::vector{"train"}
                                     : std::vector{"val", "valid", "validation", "test"};
  std::string tried;
  for (const char* name : names) {
    std::error_code error;
    if (fs::is_directory(root / name, error)) return root / name;
    // Going on would put test in the place of a val that is on an absent disk.
    if (fs::is_symlink(fs::symlink_status(root / name, error))) {
      reject("the link {} leads to no folder", escape_controls((root / name).native()));
    }
    tried += (tried.empty() ? "" : ", ") + escape_controls((root / name).native());
  }
  names.push_back(split == Split::train ? "training" : "testing");
  if (std::error_code error; fs::is_directory(root, error)) {
    const std::vector<std::string> folders = list_folder(root).folders;
    for (const char* name : names) {
      for (const std::string& folder : folders) {
        if (strcasecmp(folder.c_str(), name) == 0) return root / folder;
      }
    }
  }
  reject("found no {} pictures: tried {}; expected DATA/train/CLASS/*.jpg and DATA/val/CLASS/*.jpg",
         split == Split::train ? "training" : "validation", tried);
}

std::vector<std::string> class_folders(const fs::path& folder) {
  std::vector<std::string> names = FolderWalk(folder).classes();
  if (names.empty()) {
    reject("{0} has no class folders; expected a folder for each class, as in {0}/CLASS/*.jpg",
           escape_controls(folder.native()));
  }
  return names;
}

struct ImageFolder::Index {
  struct Subfolder {
    const char* path;
    int64_t first_file;
    int64_t label;
  };

  void add_class(const FolderWalk& walk, const std::string& name, int64_t label) {
    const auto sort_last_folder = [this] {
      std::sort(files.begin() + subfolders.back().first_file, files.end(),
                [](std::string_view a, std::string_view b) { return a < b; });
    };
    const size_t first_folder = subfolders.size();
    walk.visit_class(
        name,
        [&](std::string_view path) {
          if (subfolders.size() > first_folder) sort_last_folder();
          subfolders.push_back({names.add(path), std::ssize(files), label});
        },
        [&](std::string_view file) { files.push_back(names.add(file)); },
        [&](std::string_view file) { ++other_files[fs::path(file).extension()]; });
    if (subfolders.size() > first_folder) sort_last_folder();
  }

  const Subfolder& subfolder_of(int64_t file) const {
    return *std::prev(std::ranges::upper_bound(subfolders, file, {}, &Subfolder::first_file));
  }

  fs::path folder;
  std::vector<std::string> classes;
  NameStore names;
  std::map<std::string, int64_t> other_files;
  std::vector<Subfolder> subfolders;
  std::vector<const char*> files;
};

ImageFolder::ImageFolder(const fs::path& folder, const ImageFolderOptions& options)
    : pictures_(options.pictures) {
  const std::vector<std::string> folders = class_folders(folder);
  const auto index = std::make_shared<Index>();
  index->folder = folder;
  index->classes = options.classes.empty() ? folders : options.classes;
  const std::vector<int64_t> labels = match_classes(folder, folders, index->classes);

  const FolderWalk walk(folder);
  std::vector<std::string> empty;
  for (size_t i = 0; i < folders.size(); ++i) {
    const size_t files_before = index->files.size();
    index->add_class(walk, folders[i], labels[i]);
    if (index->files.size() == files_before) empty.push_back(folders[i]);
  }
  if (index->files.empty() || (options.classes.empty() && !empty.empty())) {
    const std::string others = list_extensions(index->other_files);
    reject(
        "{} has no pictures of the class{} {}; each folder is a class, and a picture's name ends "
        "in one of {}{}",
        escape_controls(folder.native()), empty.size() == 1 ? "" : "es", list_quoted(empty),
        picture_extensions, others.empty() ? "" : ", which leaves out " + others);
  }
  index_ = index;
}

ImageFolder ImageFolder::subset(std::vector<int64_t> indices) const {
  for (int64_t& index : indices) index = file_of(index);
  ImageFolder part = *this;
  part.chosen_files_ = std::make_shared<const std::vector<int64_t>>(std::move(indices));
  return part;
}

int64_t ImageFolder::size() const {
  return chosen_files_ ? std::ssize(*chosen_files_) : std::ssize(index_->files);
}

Sample ImageFolder::get(int64_t index) const {
  return {.image = read_picture(folder() / relative_path(index), pictures_), .label = label(index)};
}

std::vector<std::string> ImageFolder::class_names() const {
  return index_->classes;
}

// Checkpoints hold this hash, so what goes into it cannot change.
std::string ImageFolder::content_fingerprint() const {
  constexpr int64_t most_files_read = 256;
  std::string start(size_t{16} << 10, '\0');
  internal::Digest digest;
  for (const std::string& name : class_names()) digest.add(name + '\0');
  const int64_t count = ImageFolder::size();
  const int64_t stride = (count + most_files_read - 1) / most_files_read;
  for (int64_t index = 0; index < count; ++index) {
    const std::string path = relative_path(index);
    digest.add(path + '\0');
    if (index % stride != 0) continue;
    const fs::path whole_path = folder() / path;
    const internal::FileWait wait("reading", whole_path);
    std::error_code left_to_the_loader;
    if (!fs::is_regular_file(whole_path, left_to_the_loader)) continue;
    std::ifstream file(whole_path, std::ios::binary);
    file.read(start.data(), std::ssize(start));
    digest.add({start.data(), static_cast<size_t>(file.gcount())});
  }
  return digest.finish();
}

std::string ImageFolder::sample_path(int64_t index) const {
  return folder() / relative_path(index);
}

std::string ImageFolder::sample_name(int64_t index) const {
  return folder().filename() / relative_path(index);
}

const fs::path& ImageFolder::folder() const {
  return index_->folder;
}

const std::map<std::string, int64_t>& ImageFolder::ignored_files() const {
  return index_->other_files;
}

std::string ImageFolder::relative_path(int64_t index) const {
  const int64_t file = file_of(index);
  return fmt::format("{}/{}", index_->subfolder_of(file).path, index_->files[file]);
}

int64_t ImageFolder::label(int64_t index) const {
  return index_->subfolder_of(file_of(index)).label;
}

int64_t ImageFolder::file_of(int64_t index) const {
  internal::require(index >= 0 && index < ImageFolder::size(),
                    "there is no sample {} in a data set of {}", index, ImageFolder::size());
  return chosen_files_ ? (*chosen_files_)[index] : index;
}

}  // namespace lockstep::data
