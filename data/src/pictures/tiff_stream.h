#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include <tiffio.h>

#include "pictures/pixels.h"

namespace lockstep::data {

/// Gives libtiff a file that is in memory, and keeps what libtiff would print about it. A thread
/// has one at a time.
struct TiffStream {
  using Handle = std::unique_ptr<TIFF, void (*)(TIFF*)>;
  using Message = std::array<char, 1024>;

  /// For a strip or a tile, whose size is not bounded by that of the picture.
  static constexpr int64_t largest_buffer = Pixels::limit * 8;

  explicit TiffStream(std::string_view bytes);
  TiffStream(const TiffStream&) = delete;
  TiffStream& operator=(const TiffStream&) = delete;
  ~TiffStream();

  /// Empty, if libtiff does not take the header.
  Handle open(bool mapped);
  [[noreturn]] void refuse() const;

  std::string_view file;
  uint64_t position = 0;
  /// libtiff only warns of a tag that lies beyond the end, and then guesses its value.
  bool overrun = false;
  Message first_error{};
};

}  // namespace lockstep::data
