#include "launch/relay.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <string_view>
#include <utility>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "lockstep/dist/launcher.h"

namespace lockstep::train {
namespace {

/// A longer line is passed on in parts, so that no output can fill the launcher's memory.
constexpr size_t max_line = 65536;

/// Whether to cut `line` before `next`. A character of UTF-8, up to four bytes, stays whole.
bool is_full(const std::string& line, char next) {
  const bool inside_character = (static_cast<unsigned char>(next) & 0xc0U) == 0x80U;
  return line.size() >= max_line + (inside_character ? 3 : 0);
}

/// A pseudo-terminal that passes bytes on unchanged, or a pipe if the system has none to give.
Channel open_terminal() {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  FileDescriptor reader(posix_openpt(flags));
  if (!reader.is_open() || unlockpt(reader.get()) != 0) return open_pipe();
  const char* name = ptsname(reader.get());
  FileDescriptor writer(name != nullptr ? open(name, flags) : -1);
  termios settings{};
  if (tcgetattr(writer.get(), &settings) != 0) return open_pipe();
  cfmakeraw(&settings);
  checked(tcsetattr(writer.get(), TCSANOW, &settings), "set up a terminal");
  return {.reader = std::move(reader), .writer = std::move(writer)};
}

}  // namespace

Relay::Relay(std::string label, int target, Output& output)
    : label_(std::move(label)),
      target_(target),
      to_terminal_(target == STDOUT_FILENO ? dist::internal::has_own_terminal()
                                           : isatty(target) != 0),
      output_(output),
      channel_(to_terminal_ && target == STDOUT_FILENO ? open_terminal() : open_pipe()) {
  checked(fcntl(descriptor(), F_SETFL, O_NONBLOCK), "set up a pipe");
  match_window();
}

bool Relay::pump() {
  if (!is_open()) return false;
  std::array<char, 16384> bytes;
  const ssize_t count = read(descriptor(), bytes.data(), bytes.size());
  if (count > 0) {
    for (const char byte : std::string_view(bytes.data(), count)) take(byte);
  } else if (count == 0 || errno != EAGAIN) {  // A terminal ends with EIO.
    close();
  }
  return count > 0;
}

void Relay::drain() {
  // More than a pipe holds, but a limit, because a descendant may still be writing.
  for (int reads = 0; reads < 256 && pump(); ++reads) {
  }
}

void Relay::close() {
  channel_.reader.close();
  if (!after_return_ && !line_.empty() && line_ != erase_line) end_line();
}

void Relay::match_window() const {
  winsize size{};
  if (ioctl(target_, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return;
  size.ws_col = std::max(1, size.ws_col - static_cast<int>(label_.size()));
  ioctl(descriptor(), TIOCSWINSZ, &size);
}

void Relay::take(char byte) {
  if (byte == '\r') {
    if (after_return_ || line_.empty()) return;
    if (to_terminal_) {
      output_.show_status(target_, label_ + line_);
    } else {
      end_line();
    }
    after_return_ = true;
  } else if (byte == '\n') {
    // After a carriage return, a log has the line already.
    if (to_terminal_ || !after_return_) end_line();
    after_return_ = false;
  } else {
    if (std::exchange(after_return_, false)) line_.clear();
    if (is_full(line_, byte)) end_line();
    line_ += byte;
  }
}

void Relay::end_line() {
  output_.print_line(target_, label_ + line_);
  if (line_.find_first_not_of(" \t") != std::string::npos) last_line_ = line_;
  line_.clear();
}

}  // namespace lockstep::train
