#pragma once

#include <string_view>
#include <utility>

namespace lockstep::cli {

/// Returns the result of a system call, or throws "cannot ACTION: REASON" if it is negative.
int checked(int result, std::string_view action);

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { close(); }

  /// -1 once it is closed, which poll() skips.
  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }
  void close();

 private:
  int fd_ = -1;
};

/// Both ends close on exec.
struct Channel {
  Descriptor reader;
  Descriptor writer;
};

Channel open_pipe();
/// A pseudo-terminal that passes bytes on unchanged, or a pipe if the system has none to give.
Channel open_terminal();

/// Opens /dev/null in place of a closed standard stream, so that no pipe gets its number.
void occupy_standard_descriptors();

}  // namespace lockstep::cli
