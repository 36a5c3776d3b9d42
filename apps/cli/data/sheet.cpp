#include "data/sheet.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include <png.h>

#include "lockstep/data/transforms.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"

#include "vision/model_card.h"
#include "vision/splits.h"

namespace lockstep::cli {
namespace {

using SamplesByClass = std::vector<std::vector<int64_t>>;

constexpr int64_t usual_rows = 8;
constexpr int64_t most_rows = 32;
constexpr int64_t gap = 4;

/// Square tiles on white.
class Sheet {
 public:
  Sheet(int64_t rows, int64_t columns, int64_t side)
      : side_(side),
        pixels_(Tensor::full({rows * (side + gap), columns * (side + gap) - gap, 3}, 255,
                             {.dtype = DType::uint8})) {}

  void draw(int64_t row, int64_t column, const Tensor& tile) {
    const int64_t top = row * (side_ + gap);
    const int64_t left = column * (side_ + gap);
    pixels_.slice(0, top, top + side_)
        .slice(1, left, left + side_)
        .copy_from(tile.permute({1, 2, 0}));
  }
  /// H,W,3
  Tensor first_rows(int64_t count) const {
    return pixels_.slice(0, 0, count * (side_ + gap) - gap);
  }

 private:
  int64_t side_;
  Tensor pixels_;
};

struct Example {
  Tensor picture;  ///< Undefined if there is none.
  std::string path;
};

Example first_readable(const data::ImageFolder& pictures, std::span<const int64_t> samples) {
  for (const int64_t index : samples) {
    try {
      return {pictures.get(index).image, pictures.relative_path(index)};
    } catch (const data::BadPicture&) {
      continue;  // The check of all files reports it.
    }
  }
  return {};
}

std::string encode_png(const Tensor& sheet) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = sheet.size(0);
  image.width = sheet.size(1);
  image.format = PNG_FORMAT_RGB;
  image.flags = PNG_IMAGE_FLAG_FAST;
  // More than pixels that do not compress at all would take.
  std::string bytes(2 * sheet.nbytes(), '\0');
  png_alloc_size_t size = bytes.size();
  const int written =
      png_image_write_to_memory(&image, bytes.data(), &size, 0, sheet.data<uint8_t>(), 0, nullptr);
  internal::require(written != 0, "cannot encode the sheet: {}", &image.message[0]);
  bytes.resize(size);
  return bytes;
}

std::string write_rows(const data::ImageFolder& pictures, const SamplesByClass& classes,
                       const std::filesystem::path& file) {
  constexpr int64_t columns = 8;
  const vision::ModelCard card = vision::imagenet_card();
  const auto validate = card.validation_transform();
  const auto augment =
      data::compose({data::random_resized_crop(card.crop), data::random_horizontal_flip()});
  const int64_t each = std::max<int64_t>(usual_rows / std::ssize(classes), 1);
  Sheet sheet(each * std::ssize(classes), columns, card.crop);
  std::string list;
  int64_t row = 0;
  for (const std::span<const int64_t> samples : classes) {
    for (int64_t part = 0; part < each; ++part) {
      const size_t start = part * samples.size() / each;
      const auto [picture, path] = first_readable(
          pictures, samples.subspan(start, (part + 1) * samples.size() / each - start));
      if (!picture.defined()) continue;
      Rng rng(row);
      for (int64_t column = 0; column < columns; ++column)
        sheet.draw(row, column, (column == 0 ? validate : augment)(picture, rng));
      list += "  " + internal::escape_controls(path) + "\n";
      ++row;
    }
  }
  if (row == 0) return "";
  internal::write_file_atomically(file, encode_png(sheet.first_rows(row)));
  return "A row has the validation crop, then augmented samples, of:\n" + list;
}

std::string write_grid(const data::ImageFolder& pictures, const SamplesByClass& classes,
                       const std::filesystem::path& file) {
  constexpr int64_t widest = 3600;
  const int64_t count = std::ssize(classes);
  const int64_t columns = 10 * std::llround(std::ceil(std::sqrt(count) / 10));
  const int64_t rows = (count + columns - 1) / columns;
  vision::ModelCard card = vision::imagenet_card();
  card.set_photo_size(std::clamp<int64_t>(widest / columns, 8, card.crop));
  const auto validate = card.validation_transform();
  Sheet sheet(rows, columns, card.crop);
  Rng unused;
  for (int64_t i = 0; i < count; ++i) {
    if (const Tensor picture = first_readable(pictures, classes[i]).picture; picture.defined())
      sheet.draw(i / columns, i % columns, validate(picture, unused));
  }
  internal::write_file_atomically(file, encode_png(sheet.first_rows(rows)));
  return fmt::format(
      "It has a validation crop of each class that has pictures, in order, {} to a row.\n",
      columns);
}

}  // namespace

std::string write_sheet(const data::ImageFolder& pictures, const std::filesystem::path& file) {
  SamplesByClass classes = vision::samples_by_class(pictures);
  std::erase_if(classes, [](const auto& samples) { return samples.empty(); });
  const std::string legend =
      (std::ssize(classes) > most_rows ? write_grid : write_rows)(pictures, classes, file);
  if (legend.empty()) return "";
  return fmt::format("Wrote {}. {}\n", internal::escape_controls(file.native()), legend);
}

}  // namespace lockstep::cli
