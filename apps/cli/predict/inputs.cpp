#include "predict/inputs.h"

#include <filesystem>
#include <span>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/picture_folders.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::cli {
namespace {

/// By the weights of ITU-R BT.601, as Pillow does.
Tensor to_grey(const Tensor& picture) {
  const Tensor shares = Tensor::from<float>({0.299F, 0.587F, 0.114F}, {3, 1, 1});
  return (sum(picture * shares, {0}, true) + 0.5).to(DType::uint8);
}

/// The picture must be dense, as one that was just read is.
void invert(Tensor& picture) {
  for (uint8_t& value : std::span(picture.mutable_data<uint8_t>(), picture.numel()))
    value = 255 - value;
}

}  // namespace

PictureList list_pictures(const std::vector<std::string>& paths) {
  PictureList list;
  data::ExtensionCounts left_out;
  for (const std::string& path : paths) {
    if (std::error_code left_to_the_reader;
        !std::filesystem::is_directory(path, left_to_the_reader)) {
      list.files.push_back(path);
      continue;
    }
    const data::FolderContents contents = data::picture_files(path);
    if (contents.pictures.empty()) {
      const std::string others = data::list_extensions(contents.other_files);
      internal::reject("there are no pictures in {}{}", internal::escape_controls(path),
                       others.empty() ? "" : ", only files of other extensions: " + others);
    }
    list.has_folder = true;
    list.files.insert(list.files.end(), contents.pictures.begin(), contents.pictures.end());
    for (const auto& [extension, count] : contents.other_files) left_out[extension] += count;
  }
  if (!left_out.empty()) list.warnings.push_back(data::warning_on_extensions(left_out));
  return list;
}

PreparedPictures::PreparedPictures(std::vector<std::string> files, const Classifier& classifier,
                                   bool inverts)
    : files_(std::move(files)),
      transform_(classifier.card.validation_transform()),
      options_{.exif_orientation = classifier.card.exif_orientation},
      is_grey_(classifier.channels == 1),
      inverts_(inverts) {}

data::Sample PreparedPictures::get(int64_t index) const {
  Tensor picture = data::read_picture(files_[index], options_);
  if (inverts_) invert(picture);
  Rng unused;
  picture = transform_(is_grey_ ? to_grey(picture) : picture, unused);
  return {.image = picture, .tensors = {{pixels, picture}}};
}

}  // namespace lockstep::cli
