#include "pictures/gif_codes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "formats/bytes.h"
#include "pictures/pixels.h"

namespace lockstep::data {
namespace {

constexpr int table_size = 4096;
/// stb_image adds entries to a full table, and gives up when it has this many.
constexpr int stb_table_size = 8192;
/// stb_image takes nine bytes for a pixel, so a piece of this many ends at the next clear code.
constexpr int64_t enough_pixels = 1 << 20;

/// How many bits a code has that comes when the table gets the entry `next`.
int code_width(int index_bits, int next) {
  const bool follows_clear = next == (1 << index_bits) + 1;
  if (follows_clear) return index_bits + 1;
  return static_cast<int>(std::bit_width(static_cast<unsigned>(std::min(next, table_size - 1))));
}

/// Packs codes, and knows the length of each string in their table, but not its pixels.
class PieceWriter {
 public:
  explicit PieceWriter(int index_bits) : index_bits_(index_bits), next_(clear_code() + 1) {
    std::fill_n(lengths_.begin(), clear_code(), 1);
    put_clear();
  }

  int clear_code() const { return 1 << index_bits_; }
  int width() const { return code_width(index_bits_, next_); }

  void clear() {
    if (table_codes_.empty()) return;
    if (piece_.pixel_count >= enough_pixels) end_piece();
    put_clear();
    table_codes_.clear();
  }

  /// Returns the number of pixels that the code stands for.
  int add(int code) {
    if (code > next_) throw Undecodable("bad GIF data: its pixels are damaged");
    if (next_ == stb_table_size) {
      end_piece();
      put_clear();
      for (const int earlier : table_codes_) put_string(earlier);
      piece_.repeated = piece_.pixel_count;
    }
    if (next_ < table_size) {
      if (!table_codes_.empty()) lengths_[next_] = lengths_[table_codes_.back()] + 1;
      table_codes_.push_back(code);
    }
    put_string(code);
    return lengths_[code];
  }

  std::vector<GifPiece> finish() {
    end_piece();
    return std::move(pieces_);
  }

 private:
  void put(int code) {
    bits_ |= static_cast<uint32_t>(code) << bit_count_;
    for (bit_count_ += width(); bit_count_ >= 8; bit_count_ -= 8, bits_ >>= 8) {
      piece_.codes += static_cast<char>(bits_);
    }
  }

  void put_clear() {
    put(clear_code());
    next_ = clear_code() + 1;
  }

  void put_string(int code) {
    put(code);
    piece_.pixel_count += lengths_[code];
    ++next_;
  }

  void end_piece() {
    put(clear_code() + 1);
    piece_.codes += static_cast<char>(std::exchange(bits_, 0));
    bit_count_ = 0;
    next_ = clear_code() + 1;
    pieces_.push_back(std::exchange(piece_, {}));
  }

  int index_bits_;
  /// The entry that the next code makes. The first after a clear code makes none.
  int next_;
  std::array<int, table_size> lengths_{};
  /// Those that built the table.
  std::vector<int> table_codes_;
  uint32_t bits_ = 0;
  int bit_count_ = 0;
  GifPiece piece_;
  std::vector<GifPiece> pieces_;
};

}  // namespace

std::vector<GifPiece> split_gif_codes(std::string_view codes, int index_bits, int64_t pixel_count) {
  PieceWriter writer(index_bits);
  const int end_code = writer.clear_code() + 1;
  for (size_t bit = 0; pixel_count > 0;) {
    const int width = writer.width();
    const auto code =
        static_cast<int>(little_endian(codes.substr(bit / 8, 3)) >> bit % 8) & ((1 << width) - 1);
    bit += width;
    if (bit > 8 * codes.size() || code == end_code) {
      throw Undecodable("bad GIF data: its pixels end too soon");
    }
    if (code == writer.clear_code()) {
      writer.clear();
    } else {
      pixel_count -= writer.add(code);
    }
  }
  return writer.finish();
}

}  // namespace lockstep::data
