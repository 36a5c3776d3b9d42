#include "vision/thumbnail.h"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <vector>

#include <jpeglib.h>
#include <openssl/evp.h>

#include "lockstep/data/transforms.h"
#include "lockstep/internal/check.h"

namespace lockstep::vision {
namespace {

constexpr int64_t largest_thumbnail = 128;

/// `pixels` is H,W,C and contiguous.
std::vector<uint8_t> encode_jpeg(Tensor pixels) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr) { internal::fail("cannot encode a thumbnail"); };
  jpeg_create_compress(&jpeg);
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> owner(
      &jpeg, jpeg_destroy_compress);

  // More than noise takes with the headers, so libjpeg needs no buffer of its own.
  std::vector<uint8_t> bytes(4 * pixels.nbytes() + 4096);
  uint8_t* start = bytes.data();
  unsigned long size = bytes.size();
  jpeg_mem_dest(&jpeg, &start, &size);
  jpeg.image_height = static_cast<JDIMENSION>(pixels.size(0));
  jpeg.image_width = static_cast<JDIMENSION>(pixels.size(1));
  jpeg.input_components = static_cast<int>(pixels.size(2));
  jpeg.in_color_space = pixels.size(2) == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg.optimize_coding = TRUE;
  // The page enlarges a small picture, and its flaws with it.
  jpeg_set_quality(&jpeg, pixels.size(0) < largest_thumbnail ? 95 : 80, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (int64_t y = 0; y < pixels.size(0); ++y) {
    JSAMPROW row = pixels.mutable_data<uint8_t>() + y * pixels.size(1) * pixels.size(2);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  return {start, start + size};
}

std::string as_base64(const std::vector<uint8_t>& bytes) {
  std::vector<uint8_t> text((bytes.size() + 2) / 3 * 4 + 1);
  const int length = EVP_EncodeBlock(text.data(), bytes.data(), static_cast<int>(bytes.size()));
  return {text.begin(), text.begin() + length};
}

}  // namespace

std::string thumbnail_of(const Tensor& picture) {
  if (picture.size(0) != 1 && picture.size(0) != 3) return "";
  const int64_t side = std::min({largest_thumbnail, picture.size(1), picture.size(2)});
  Rng unused;
  const Tensor square =
      data::compose({data::resize(side), data::center_crop(side)})(picture, unused);
  return as_base64(encode_jpeg(square.permute({1, 2, 0}).contiguous()));
}

}  // namespace lockstep::vision
