#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace lockstep::train {

/// Standard output, with a progress bar as its last line if it is a terminal.
class Console {
 public:
  /// A console that is not enabled prints nothing.
  explicit Console(bool is_enabled);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_bar(); }

  void print(const std::string& line);
  /// On standard error.
  void warn(const std::string& line);
  /// Sets the lines off by a blank one on either side.
  void print_apart(const std::string& lines);

  bool is_terminal() const { return is_terminal_; }
  bool is_redraw_due() const;
  void draw_bar(const std::string& head, int64_t done, int64_t total, const std::string& figures);

 private:
  void clear_bar();

  bool is_enabled_;
  bool is_terminal_;
  bool bar_is_shown_ = false;
  bool last_line_is_blank_ = false;
  std::chrono::steady_clock::time_point next_redraw_;
};

}  // namespace lockstep::train
