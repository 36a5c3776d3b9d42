#include "data/sheet.h"

#include <algorithm>

#include <png.h>

#include "lockstep/data/transforms.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"

#include "vision/model_card.h"

namespace lockstep::cli {
namespace {

constexpr int64_t most_rows = 8;
constexpr int64_t columns = 8;
constexpr int64_t side = 224;
constexpr int64_t gap = 4;
constexpr int64_t pitch = side + gap;

/// `sheet` is H,W,3.
void draw_row(Tensor& sheet, int64_t row, const Tensor& picture) {
  const auto validate = vision::imagenet_card().validation_transform();
  const auto augment =
      data::compose({data::random_resized_crop(side), data::random_horizontal_flip()});
  Rng rng(row);
  for (int64_t column = 0; column < columns; ++column) {
    sheet.slice(0, row * pitch, row * pitch + side)
        .slice(1, column * pitch, column * pitch + side)
        .copy_from((column == 0 ? validate : augment)(picture, rng).permute({1, 2, 0}));
  }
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

}  // namespace

std::vector<std::string> write_sheet(const data::ImageFolder& pictures,
                                     const std::filesystem::path& file) {
  const int64_t rows = std::min(most_rows, pictures.size());
  Tensor sheet =
      Tensor::full({rows * pitch, columns * pitch - gap, 3}, 255, {.dtype = DType::uint8});
  std::vector<std::string> paths;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t end = (row + 1) * pictures.size() / rows;
    for (int64_t index = row * pictures.size() / rows; index < end; ++index) {
      try {
        draw_row(sheet, std::ssize(paths), pictures.get(index).image);
      } catch (const data::BadPicture&) {
        continue;  // The check of all files reports it.
      }
      paths.push_back(pictures.relative_path(index));
      break;
    }
  }
  if (!paths.empty()) {
    internal::write_file_atomically(file,
                                    encode_png(sheet.slice(0, 0, std::ssize(paths) * pitch - gap)));
  }
  return paths;
}

}  // namespace lockstep::cli
