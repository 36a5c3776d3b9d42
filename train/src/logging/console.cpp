#include "logging/console.h"

#include <algorithm>
#include <iostream>
#include <string_view>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lockstep/dist/launcher.h"
#include "lockstep/internal/environment.h"

namespace lockstep::train {
namespace {

constexpr auto redraw_interval = std::chrono::milliseconds(100);
constexpr std::string_view erase_rest_of_line = "\x1b[K";

bool output_is_terminal() {
  return dist::internal::has_own_terminal() && internal::environment_variable("TERM") != "dumb";
}

int64_t terminal_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// Errors are ignored: the results go to files.
void write_now(std::string_view text) {
  std::cout << text << std::flush;
}

}  // namespace

Console::Console(bool is_enabled)
    : is_enabled_(is_enabled), is_terminal_(is_enabled && output_is_terminal()) {}

void Console::print(const std::string& line) {
  clear_bar();
  if (is_enabled_) write_now(line + "\n");
  last_line_is_blank_ = line.empty();
}

void Console::warn(const std::string& line) {
  clear_bar();
  if (is_enabled_) std::cerr << "warning: " + line + "\n";
}

void Console::print_apart(const std::string& lines) {
  if (!last_line_is_blank_) print("");
  print(lines);
  print("");
}

bool Console::is_redraw_due() const {
  return is_terminal_ && std::chrono::steady_clock::now() >= next_redraw_;
}

void Console::draw_bar(const std::string& head, int64_t done, int64_t total,
                       const std::string& figures) {
  const std::string tail =
      fmt::format("{:>{}}/{}  {}", done, std::to_string(total).size(), total, figures);
  // The bar's length must not follow the figures beside it, or it would jitter.
  const int64_t columns = terminal_width() - 1;
  const int64_t length = std::clamp<int64_t>(columns - 64, 5, 40);
  const int64_t filled = length * done / total;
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
