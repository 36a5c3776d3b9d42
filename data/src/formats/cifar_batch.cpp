#include "formats/cifar_batch.h"

#include <utility>

#include "lockstep/internal/check.h"

#include "formats/numpy.h"
#include "formats/pickle.h"

namespace lockstep::data {
namespace {

using internal::reject;

constexpr int64_t picture_size = cifar_channels * cifar_side * cifar_side;

void check_whole_records(const Input& input, uint64_t size, int64_t record_size) {
  if (size % record_size != 0) {
    reject(
        "{}: is cut short, or not a CIFAR file: {} bytes are not a whole number of records of {}",
        input.name(), size, record_size);
  }
}

Records parse_binary(Input input, const CifarFormat& format) {
  const int64_t record_size = format.label_bytes + picture_size;
  // A grey picture with label 9, a tab, can pass for text. So only suspect files are tested for it.
  if (!resembles_cifar_batch(input, format)) reject_failed_download(input);
  check_whole_records(input, input.known_size().value_or(0), record_size);
  const std::span<char> bytes = input.all();
  check_whole_records(input, bytes.size(), record_size);

  Records records{.input = std::move(input), .offset = format.label_bytes, .stride = record_size};
  for (int64_t i = format.label_bytes - 1; i < std::ssize(bytes); i += record_size) {
    records.labels.push_back(static_cast<uint8_t>(bytes[i]));
  }
  return records;
}

const PickleValue& entry(const Input& input, const Pickle& pickle, std::string_view key) {
  const PickleValue* value = pickle.root().find(key);
  if (value == nullptr) reject("{}: is not a pickled dict with the key \"{}\"", input.name(), key);
  return *value;
}

Records parse_python(Input input, const CifarFormat& format) {
  const std::span<char> bytes = input.all();
  const Pickle pickle(input.name(), bytes);

  const auto pixels = as_integer_array(entry(input, pickle, "data"));
  if (!pixels || pixels->item_size != 1 || pixels->is_signed || pixels->shape.size() != 2 ||
      pixels->shape[1] != picture_size) {
    reject("{}: \"data\" is not a whole uint8 array of shape [N, {}]", input.name(), picture_size);
  }
  auto labels = as_integers(entry(input, pickle, format.labels_key));
  if (!labels) reject("{}: \"{}\" is not a list of integers", input.name(), format.labels_key);
  const int64_t count = pixels->shape[0];
  if (std::ssize(*labels) != count) {
    reject("{}: has {} images but {} labels", input.name(), count, labels->size());
  }

  return {.input = std::move(input),
          .labels = std::move(*labels),
          .offset = count == 0 ? 0 : pixels->bytes.data() - bytes.data(),
          .stride = pixels->is_column_major ? 1 : picture_size,
          .byte_stride = pixels->is_column_major ? count : 1};
}

}  // namespace

bool resembles_cifar_batch(Input& input, const CifarFormat& format) {
  const int64_t record_size = format.label_bytes + picture_size;
  const std::string_view head = input.first(record_size);
  return Pickle::starts(head) ||
         (std::ssize(head) == record_size && input.known_size().value_or(0) % record_size == 0 &&
          static_cast<uint8_t>(head[format.label_bytes - 1]) < format.classes);
}

Records parse_cifar_batch(Input input, const CifarFormat& format) {
  // No label is as large as a pickle's first byte.
  const auto parse = Pickle::starts(input.first(1)) ? parse_python : parse_binary;
  Records records = parse(std::move(input), format);
  check_labels(records.input.name(), records.labels, format.classes);
  return records;
}

}  // namespace lockstep::data
