#include "formats/records.h"

#include <algorithm>
#include <utility>

#include "lockstep/internal/check.h"

namespace lockstep::data {
namespace {

constexpr int64_t pictures_between_discards = 1024;

void interleave(const char* planes, int64_t byte_stride, int64_t channels, int64_t area,
                uint8_t* out) {
  if (channels == 1 && byte_stride == 1) {
    std::copy_n(planes, area, out);
    return;
  }
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t i = 0; i < area; ++i) out[i * channels + c] = planes[(c * area + i) * byte_stride];
  }
}

void move_pictures(Records records, const Shape& shape, uint8_t* out) {
  const char* pixels = records.input.all().data() + records.offset;
  for (int64_t n = 0; n < std::ssize(records.labels); ++n) {
    const char* picture = pixels + n * records.stride;
    if (n % pictures_between_discards == 0) records.input.discard_before(picture);
    interleave(picture, records.byte_stride, shape[0], shape[1] * shape[2],
               out + n * shape.numel());
  }
}

}  // namespace

void check_labels(const std::string& name, const std::vector<int64_t>& labels, int64_t classes) {
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] < 0 || labels[i] >= classes) {
      internal::reject("{}: record {} has label {}, out of the range 0 to {}", name, i, labels[i],
                       classes - 1);
    }
  }
}

TensorDataset assemble(std::vector<Records> files, const Shape& picture_shape,
                       std::vector<std::string> class_names) {
  std::vector<int64_t> labels;
  for (const Records& records : files) {
    labels.insert(labels.end(), records.labels.begin(), records.labels.end());
  }
  Shape shape = picture_shape;
  shape.insert(0, std::ssize(labels));
  Tensor images = Tensor::empty(shape, {.dtype = DType::uint8, .layout = Layout::channels_last});

  auto* out = images.mutable_data<uint8_t>();
  for (Records& records : files) {
    const int64_t size = std::ssize(records.labels) * picture_shape.numel();
    move_pictures(std::move(records), picture_shape, out);
    out += size;
  }
  return {std::move(images), Tensor::from(labels), std::move(class_names)};
}

}  // namespace lockstep::data
