#include "train/console.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace lockstep::train {
namespace {

constexpr auto redraw_interval = std::chrono::milliseconds(100);
constexpr std::string_view erase_rest_of_line = "\x1b[K";

bool output_is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

int64_t terminal_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// Errors are ignored: the results go to files.
void write_now(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

std::string as_speed(double images_per_second) {
  return fmt::format("{:.{}f} images/s", images_per_second, images_per_second < 100 ? 1 : 0);
}

std::string as_scores(const dist::ValidationResult& validation) {
  if (validation.samples == 0) return "validation  has no samples";
  return fmt::format("validation  loss {:.4f}  top-1 {:.2f}% ({}/{})  top-5 {:.2f}%",
                     validation.loss, percent_of(validation.correct_top1, validation),
                     validation.correct_top1, validation.samples,
                     percent_of(validation.correct_top5, validation));
}

}  // namespace

Console::Console(bool speaks) : speaks_(speaks), is_terminal_(speaks && output_is_terminal()) {}

Console::~Console() {
  clear_bar();
}

void Console::say(const std::string& line) {
  clear_bar();
  if (speaks_) write_now(line + "\n");
  last_line_is_blank_ = line.empty();
}

void Console::say_apart(const std::string& lines) {
  if (!last_line_is_blank_) say("");
  say(lines);
  say("");
}

void Console::show_plan(const Config& config, const Plan& plan, int64_t dataset_size, int ranks) {
  plan_ = plan;
  epochs_ = config.epochs;
  const std::string rank = plan.shards > ranks ? "virtual rank" : "rank";
  const int64_t surplus = plan.samples_per_shard * plan.shards - dataset_size;
  const std::string remark =
      fmt::format(" ({} {} in all)", std::abs(surplus), surplus > 0 ? "repeated" : "left out");
  say(fmt::format("each {} gets {}{} and {} per epoch", rank,
                  counted(plan.samples_per_shard, "sample"), surplus == 0 ? "" : remark,
                  counted(plan.steps_per_epoch, "step")));
  say(fmt::format(
      "global batch {} = {} x {}{}", plan.samples_per_step * plan.shards,
      counted(plan.shards, rank), config.batch_size,
      config.accumulate == 1 ? "" : fmt::format(" x {} accumulated", config.accumulate)));
  say(fmt::format("{} at learning rate {:g} ({}) for {}, {}", config.optimizer, config.lr,
                  config.lr_schedule, counted(config.epochs, "epoch"),
                  (plan.last_step < config.epochs * plan.steps_per_epoch ? "stopping after " : "") +
                      counted(plan.last_step - plan.first_step, "step")));
}

void Console::show(const StepRecord& record) {
  if (is_terminal_) return;
  const std::string scaling =
      record.scaling ? fmt::format("  loss scale {:g}, {} skipped", record.scaling->scale,
                                   record.scaling->skipped_steps)
                     : "";
  say(fmt::format("epoch {}/{}  step {}/{}  loss {:.4f}  lr {:.3g}  {}{}", record.epoch, epochs_,
                  record.step, plan_.last_step, record.loss, record.lr,
                  as_speed(record.images_per_second), scaling));
}

void Console::show(const EpochRecord& record) {
  const std::string epoch = fmt::format("epoch {}/{}  ", record.epoch, epochs_);
  say(fmt::format("{}training    loss {:.4f}  {}  {}", epoch, record.loss,
                  as_speed(record.images_per_second), as_long_duration(record.seconds)));
  if (record.validation) say(epoch + as_scores(*record.validation));
}

void Console::show(const dist::ValidationResult& validation) {
  say(as_scores(validation));
}

bool Console::wants_progress() const {
  return is_terminal_ && std::chrono::steady_clock::now() >= next_redraw_;
}

void Console::show_progress(const Progress& progress) {
  const std::string head = fmt::format("epoch {}/{} ", progress.epoch, epochs_);
  const std::string steps = std::to_string(plan_.steps_per_epoch);
  const std::string figures =
      fmt::format("loss {:.3f}  {}  {} left", progress.loss, as_speed(progress.images_per_second),
                  as_long_duration(progress.seconds_left));
  const std::string tail =
      fmt::format("{:>{}}/{}  {}", progress.step_in_epoch, steps.size(), steps, figures);
  // The bar's length must not follow the figures beside it, or it would jitter.
  const int64_t columns = terminal_width() - 1;
  const int64_t length = std::clamp<int64_t>(columns - 64, 5, 40);
  const int64_t filled = length * progress.step_in_epoch / plan_.steps_per_epoch;
  std::string line = fmt::format("{}[{:<{}}] {}", head, std::string(filled, '='), length, tail);
  if (std::ssize(line) > columns) line = head + tail;
  if (std::ssize(line) > columns) line = tail;
  if (std::ssize(line) > columns) line = figures;

  write_now(fmt::format("{}{}\r", line.substr(0, columns), erase_rest_of_line));
  bar_is_shown_ = true;
  next_redraw_ = std::chrono::steady_clock::now() + redraw_interval;
}

void Console::clear_bar() {
  if (bar_is_shown_) write_now(erase_rest_of_line);
  bar_is_shown_ = false;
}

}  // namespace lockstep::train
