#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/data/dataset.h"

#include "predict/classifier.h"

namespace lockstep::cli {

struct PictureList {
  std::vector<std::string> files{};
  bool has_folder = false;
  std::vector<std::string> warnings{};  ///< Of the files that were left out.
};

/// A file stands for itself, whatever its name, and a folder for the pictures below it. Throws an
/// InputError if a folder has none.
PictureList list_pictures(const std::vector<std::string>& paths);

/// Pictures as validation would show them to the classifier, but not yet normalised.
class PreparedPictures final : public data::Dataset {
 public:
  /// A batch has its uint8 pictures under this name.
  static constexpr const char* pixels = "pixels";

  PreparedPictures(std::vector<std::string> files, const Classifier& classifier, bool inverts);

  int64_t size() const override { return std::ssize(files_); }
  data::Sample get(int64_t index) const override;
  std::string sample_path(int64_t index) const override { return files_[index]; }

 private:
  std::vector<std::string> files_;
  data::Transform transform_;
  data::PictureOptions options_;
  bool is_grey_;
  bool inverts_;
};

}  // namespace lockstep::cli
