#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/data/dataset.h"
#include "lockstep/data/picture_file.h"

namespace lockstep::data {

/// `root`/train, or for Split::test the first of val, valid, validation and test that exists.
/// Failing that, the same names in any case, and then training or testing.
std::filesystem::path find_split(const std::filesystem::path& root, Split split);

/// The sorted names of the classes in `folder`, without indexing their files.
std::vector<std::string> class_folders(const std::filesystem::path& folder);

struct ImageFolderOptions {
  /// The class of each label, such as those of the training set. A class may then have no folder,
  /// but a folder must be of a class. By default, the sorted folders, none of which may be empty.
  std::vector<std::string> classes{};
  PictureOptions pictures{};
};

/// Picture files in a folder for each class, in torchvision's order. A file is first opened by
/// get(), which throws BadPicture if it cannot be read.
class ImageFolder : public Dataset {
 public:
  explicit ImageFolder(const std::filesystem::path& folder, const ImageFolderOptions& options = {});

  /// These samples in this order, with the same classes. An index may be repeated.
  ImageFolder subset(std::vector<int64_t> indices) const;

  int64_t size() const override;
  Sample get(int64_t index) const override;
  std::vector<std::string> class_names() const override;
  /// Of the classes, every relative path, and the first 16 KiB of at most 256 evenly spaced files.
  std::string content_fingerprint() const override;
  std::string sample_path(int64_t index) const override;
  /// From the parent of folder(), such as "train/cat/001.jpg".
  std::string sample_name(int64_t index) const override;

  const std::filesystem::path& folder() const;
  /// From folder(), such as "cat/001.jpg".
  std::string relative_path(int64_t index) const;
  int64_t label(int64_t index) const;
  /// How many files in the classes have each extension that is not a picture's.
  const std::map<std::string, int64_t>& ignored_files() const;

 private:
  friend class SampleReader;
  struct Index;

  int64_t file_of(int64_t index) const;

  PictureOptions pictures_;
  std::shared_ptr<const Index> index_;
  std::shared_ptr<const std::vector<int64_t>> chosen_files_;  ///< Null unless it is a subset.
};

}  // namespace lockstep::data
