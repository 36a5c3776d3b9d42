#include "launch/output.h"

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "launch/signals.h"

namespace lockstep::train {

bool may_print_cause(const Outcome& outcome) {
  constexpr int patience_ms = 1000;
  pollfd errors{STDERR_FILENO, POLLOUT, 0};
  return !asks_to_stop(signal_of_status(outcome.status)) || poll(&errors, 1, patience_ms) != 0;
}

void Output::print_line(int fd, const std::string& text) {
  if (status_fd_ && isatty(fd) != 0) clear_status();
  enqueue(fd, text + '\n');
}

void Output::show_status(int fd, const std::string& text) {
  // Erasing after the text, not before it, keeps a progress bar from flickering.
  enqueue(fd, fmt::format("{}{}\r", text, text.ends_with(erase_line) ? "" : erase_line));
  status_fd_ = fd;
}

void Output::clear_status() {
  if (status_fd_) enqueue(*status_fd_, erase_line);
  status_fd_.reset();
}

void Output::erase_echo() {
  if (isatty(STDERR_FILENO) != 0) enqueue(STDERR_FILENO, fmt::format("\r{}", erase_line));
}

void Output::write_some() {
  Text& text = queue_.front();
  const auto part = std::string_view(text.bytes).substr(text.written, PIPE_BUF);
  if (const ssize_t count = write(text.fd, part.data(), part.size()); count >= 0) {
    text.written += static_cast<size_t>(count);
    if (text.written == text.bytes.size()) drop_oldest();
  } else if (errno != EAGAIN && errno != EINTR) {
    if (!failure_ && mode_ != LaunchMode::transparent) {
      const char* stream = text.fd == STDOUT_FILENO ? "output" : "error";
      failure_ = {errno == EPIPE ? status_of_signal(SIGPIPE) : status_failed,
                  fmt::format("cannot write to standard {}: {}", stream, std::strerror(errno))};
    }
    drop_oldest();
  }
}

void Output::enqueue(int fd, std::string_view bytes) {
  if (mode_ == LaunchMode::silent) return;
  if (queue_.empty() || queue_.back().fd != fd ||
      queue_.back().bytes.size() + bytes.size() > PIPE_BUF)
    queue_.emplace_back().fd = fd;
  queue_.back().bytes += bytes;
  queued_bytes_ += bytes.size();
}

void Output::drop_oldest() {
  queued_bytes_ -= queue_.front().bytes.size();
  queue_.pop_front();
}

}  // namespace lockstep::train
