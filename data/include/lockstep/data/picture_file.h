#pragma once

#include <filesystem>

#include "lockstep/tensor/error.h"
#include "lockstep/tensor/tensor.h"

namespace lockstep::data {

struct PictureOptions {
  /// Turns a photo as its EXIF data asks. Without this it stays as stored, as in torchvision.
  bool exif_orientation = false;
};

/// The message is "cannot read the picture PATH: cause".
class BadPicture : public InputError {
 public:
  using InputError::InputError;
};

/// Reads a JPEG, PNG, WebP, TIFF, BMP, GIF, PPM, PGM or PBM file, whatever its name says, as uint8
/// RGB of shape 3,H,W. Alpha is dropped. Throws BadPicture, also for more than 2^28 pixels.
Tensor read_picture(const std::filesystem::path& path, const PictureOptions& options = {});

}  // namespace lockstep::data
