#include "launch/posix.h"

#include <array>
#include <cstdlib>

#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include "lockstep/internal/check.h"

namespace lockstep::train {

int checked(int result, std::string_view action) {
  if (result < 0) internal::fail("cannot {}: {}", action, internal::last_system_error());
  return result;
}

Channel open_pipe() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "open a pipe");
  return {.reader = FileDescriptor(ends[0]), .writer = FileDescriptor(ends[1])};
}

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

void occupy_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) checked(open("/dev/null", O_RDWR), "open /dev/null");
  }
}

}  // namespace lockstep::train
