#include "train/tensorboard.h"

#include <array>
#include <bit>
#include <chrono>
#include <string_view>

#include <fcntl.h>

#include "lockstep/internal/check.h"

// An event file is a series of TFRecords, each of which holds an Event in protobuf's encoding.
namespace lockstep::train {
namespace {

constexpr std::string_view name_prefix = "events.out.tfevents.";
constexpr std::string_view name_suffix = ".lockstep";

/// Field numbers, from TensorBoard's event.proto and summary.proto.
enum class Field : uint8_t {
  event_wall_time = 1,
  event_step = 2,
  event_file_version = 3,
  event_summary = 5,
  event_session_log = 7,
  session_status = 1,
  summary_value = 1,
  value_tag = 1,
  value_simple_value = 2,
};
constexpr int64_t session_starts = 1;

enum class Wire : uint8_t { varint = 0, eight_bytes = 1, counted_bytes = 2, four_bytes = 5 };

template <typename Number>
std::string little_endian(Number number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(Number)>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string key(Field field, Wire wire) {
  return varint(static_cast<uint64_t>(field) << 3 | static_cast<uint64_t>(wire));
}

std::string encode(Field field, int64_t number) {
  return key(field, Wire::varint) + varint(number);
}

std::string encode(Field field, double number) {
  return key(field, Wire::eight_bytes) + little_endian(number);
}

std::string encode(Field field, float number) {
  return key(field, Wire::four_bytes) + little_endian(number);
}

std::string encode(Field field, const std::string& text_or_message) {
  return key(field, Wire::counted_bytes) + varint(text_or_message.size()) + text_or_message;
}

/// CRC-32C, rotated and shifted as TFRecord wants it.
std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82f63b78;
  }
  return bytes + little_endian<uint32_t>(std::rotr(~crc, 15) + 0xa282ead8);
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

// TensorBoard reads a run's files in the order of their names.
EventFile::EventFile(const std::filesystem::path& folder)
    : path_(folder / fmt::format("{}{:.6f}{}", name_prefix, seconds_since_1970(), name_suffix)),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666)) {
  if (!file_.is_open())
    internal::reject("cannot write {}: {}", path_.string(), internal::last_system_error());
  add_event(0, encode(Field::event_file_version, "brain.Event:2"));
}

void EventFile::start_after(int64_t step) {
  add_event(step + 1,
            encode(Field::event_session_log, encode(Field::session_status, session_starts)));
}

void EventFile::add(const StepRecord& record) {
  add_scalars(record.step, {{"train/loss", record.loss},
                            {"train/lr", record.lr},
                            {"train/images_per_second", record.images_per_second}});
  if (record.scaling) add_scalars(record.step, {{"train/loss_scale", record.scaling->scale}});
}

void EventFile::add(const EpochRecord& record) {
  add_scalars(record.step,
              {{"epoch/loss", record.loss}, {"epoch/images_per_second", record.images_per_second}});
  if (record.validation) add(*record.validation, record.step);
}

void EventFile::add(const dist::ValidationResult& validation, int64_t step) {
  if (validation.samples == 0) return;
  add_scalars(step, {{"validation/loss", validation.loss},
                     {"validation/top1", percent_of(validation.correct_top1, validation)},
                     {"validation/top5", percent_of(validation.correct_top5, validation)}});
}

void EventFile::add_scalars(int64_t step,
                            const std::vector<std::pair<std::string, double>>& scalars) {
  std::string summary;
  for (const auto& [tag, value] : scalars) {
    summary += encode(Field::summary_value,
                      encode(Field::value_tag, tag) +
                          encode(Field::value_simple_value, static_cast<float>(value)));
  }
  add_event(step, encode(Field::event_summary, summary));
}

void EventFile::add_event(int64_t step, const std::string& content) {
  const std::string event = encode(Field::event_wall_time, seconds_since_1970()) +
                            encode(Field::event_step, step) + content;
  const std::string record =
      with_checksum(little_endian<uint64_t>(event.size())) + with_checksum(event);
  if (internal::write_all(file_.get(), record)) return;
  const std::string cause = internal::last_system_error();
  internal::fail("cannot write {}: {}", path_.string(), cause);
}

void remove_event_files(const std::filesystem::path& folder) {
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    const std::string name = file.path().filename();
    if (name.starts_with(name_prefix) && name.ends_with(name_suffix)) remove(file.path());
  }
}

}  // namespace lockstep::train
