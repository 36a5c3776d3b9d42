#include <array>
#include <bit>
#include <chrono>
#include <string_view>

#include <fmt/format.h>

#include "logging/run_folder.h"
#include "loop/own_callbacks.h"
#include "loop/validator.h"

// An event file is a series of TFRecords, each of which holds an Event in protobuf's encoding.
namespace lockstep::train {
namespace {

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

class TensorBoardLog final : public Callback {
 public:
  TensorBoardLog(const RunFolder& folder, bool is_resumed)
      : folder_(folder), is_resumed_(is_resumed) {}

  void on_start(Context& run) override {
    run.on_rank_zero([&] {
      // TensorBoard reads a run's files in the order of their names.
      file_ = std::make_unique<LogFile>(
          folder_, fmt::format("{}{:.6f}{}", events_prefix, seconds_since_1970(), events_suffix));
      add_event(0, encode(Field::event_file_version, "brain.Event:2"));
      if (run.options().evaluate) return;
      // This makes it forget what earlier files have from this step on. A new run needs the mark
      // too, as one of its readers passes over the first.
      add_event(is_resumed_ ? run.steps_done() + 1 : 0,
                encode(Field::event_session_log, encode(Field::session_status, session_starts)));
    });
  }

  void on_log(Context& run, const Log& log) override {
    Scalars scalars = {{"train/loss", log.loss},
                       {"train/lr", log.lr},
                       {"train/images_per_second", log.samples_per_second}};
    if (log.loss_scale) scalars.emplace_back("train/loss_scale", log.loss_scale->scale);
    add_scalars(run, scalars);
  }

  void on_epoch_end(Context& run, const Log& log, const std::optional<Scores>& scores) override {
    add_scalars(run,
                {{"epoch/loss", log.loss}, {"epoch/images_per_second", log.samples_per_second}});
    add_scores(run, scores);
  }

  void on_end(Context& run, const Result& result) override {
    if (!result.has_trained) add_scores(run, result.validation);
  }

 private:
  using Scalars = std::vector<std::pair<std::string, double>>;

  void add_scores(Context& run, const std::optional<Scores>& scores) {
    if (!scores || scores->samples == 0) return;
    Scalars scalars = {{"validation/loss", scores->means.at("loss")}};
    for (const Metric& metric : run.task().metrics) {
      const std::string tag = "validation/" + metric.name;
      if (metric.kind == Metric::Kind::mean)
        scalars.emplace_back(tag, scores->means.at(metric.name));
      if (metric.kind == Metric::Kind::accuracy)
        scalars.emplace_back(tag, percent_correct(*scores, metric.name));
      if (metric.kind == Metric::Kind::balanced)
        scalars.emplace_back(tag, 100 * scores->means.at(metric.name));
    }
    add_scalars(run, scalars);
  }

  void add_scalars(Context& run, const Scalars& scalars) {
    std::string summary;
    for (const auto& [tag, value] : scalars) {
      summary += encode(Field::summary_value,
                        encode(Field::value_tag, tag) +
                            encode(Field::value_simple_value, static_cast<float>(value)));
    }
    run.on_rank_zero([&] { add_event(run.steps_done(), encode(Field::event_summary, summary)); });
  }

  void add_event(int64_t step, const std::string& content) {
    const std::string event = encode(Field::event_wall_time, seconds_since_1970()) +
                              encode(Field::event_step, step) + content;
    file_->append(with_checksum(little_endian<uint64_t>(event.size())) + with_checksum(event));
  }

  const RunFolder& folder_;
  bool is_resumed_;
  std::unique_ptr<LogFile> file_;
};

}  // namespace

std::shared_ptr<Callback> tensorboard_log(const RunFolder& folder, bool is_resumed) {
  return std::make_shared<TensorBoardLog>(folder, is_resumed);
}

}  // namespace lockstep::train
