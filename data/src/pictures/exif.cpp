#include "formats/bytes.h"
#include "pictures/decoders.h"

namespace lockstep::data {

int exif_orientation(std::string_view exif) {
  constexpr std::string_view preamble("Exif\0\0", 6);
  constexpr uint64_t orientation_tag = 0x112;
  constexpr uint64_t long_type = 4;
  constexpr uint64_t entry_size = 12;

  if (exif.starts_with(preamble)) exif.remove_prefix(preamble.size());
  if (!exif.starts_with("II") && !exif.starts_with("MM")) return 1;
  const auto number = [exif](uint64_t offset, size_t size) -> uint64_t {
    if (offset + size > exif.size()) return 0;
    const std::string_view bytes = exif.substr(offset, size);
    return exif[0] == 'I' ? little_endian(bytes) : big_endian(bytes);
  };

  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * entry_size;
    if (number(entry, 2) != orientation_tag) continue;
    const uint64_t value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace lockstep::data
