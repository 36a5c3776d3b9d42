#include "formats/idx.h"

#include <string_view>
#include <utility>

#include "lockstep/internal/check.h"

#include "formats/bytes.h"

// An IDX file is a magic number, the size of each dimension, then the values. The numbers of the
// header take four bytes each, and the magic one gives the values' type and how many sizes follow.

namespace lockstep::data {
namespace {

using internal::reject;

constexpr uint64_t magic_for_bytes = 0x800;

constexpr size_t header_size(int dims) {
  return 4 + 4 * static_cast<size_t>(dims);
}

Shape read_header(Input& input, int dims, std::string_view contents) {
  reject_failed_download(input);
  const std::string_view header = input.first(header_size(dims));
  const uint64_t magic = big_endian(header.substr(0, 4));
  if (header.size() >= 4 && magic != magic_for_bytes + dims) {
    reject("{}: is not an IDX file of {}: its magic number is {:#010x}, not {:#010x}", input.name(),
           contents, magic, magic_for_bytes + dims);
  }
  if (header.size() < header_size(dims)) reject("{}: is cut short in its header", input.name());

  Shape shape;
  for (int dim = 0; dim < dims; ++dim) {
    shape.push_back(static_cast<int64_t>(big_endian(header.substr(header_size(dim), 4))));
  }
  return shape;
}

void check_size(const Input& input, uint64_t size, uint64_t expected, int64_t records) {
  if (size < expected) {
    reject("{}: is cut short: {} records take {} bytes, but it has {}", input.name(), records,
           expected, size);
  }
  if (size > expected) {
    reject("{}: goes on after the {} records that its header counts", input.name(), records);
  }
}

std::string_view read_values(Input& input, const Shape& shape) {
  const size_t start = header_size(shape.size());
  const size_t expected = start + shape.numel();
  check_size(input, input.known_size().value_or(expected), expected, shape[0]);
  const std::string_view bytes = input.first(expected + 1);
  check_size(input, bytes.size(), expected, shape[0]);
  return bytes.substr(start);
}

}  // namespace

Records parse_idx(Input images, Input labels, int64_t classes) {
  const Shape images_shape = read_header(images, 3, "images");
  const Shape labels_shape = read_header(labels, 1, "labels");
  if (images_shape[1] != mnist_side || images_shape[2] != mnist_side) {
    reject("{0}: has pictures of {1} x {2}, not {3} x {3}", images.name(), images_shape[1],
           images_shape[2], mnist_side);
  }
  if (images_shape[0] != labels_shape[0]) {
    reject("{}: counts {} images, but {} counts {} labels", images.name(), images_shape[0],
           labels.name(), labels_shape[0]);
  }

  Records records{
      .input = std::move(images), .offset = header_size(3), .stride = mnist_side * mnist_side};
  for (const char label : read_values(labels, labels_shape)) {
    records.labels.push_back(static_cast<uint8_t>(label));
  }
  check_labels(labels.name(), records.labels, classes);
  read_values(records.input, images_shape);
  return records;
}

}  // namespace lockstep::data
