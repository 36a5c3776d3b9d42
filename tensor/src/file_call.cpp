#include "file_call.h"

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace lockstep::internal {
namespace {

struct SystemCall {
  int64_t number;
  const char* action;
  int path_argument = -1;  ///< Without one, the first argument is a descriptor.
};

// clang-format off
constexpr auto calls_on_files = std::to_array<SystemCall>({
  {SYS_read, "reading"}, {SYS_readv, "reading"}, {SYS_pread64, "reading"}, {SYS_getdents64, "reading"},
  {SYS_write, "writing"}, {SYS_writev, "writing"}, {SYS_pwrite64, "writing"},
  {SYS_fsync, "writing"}, {SYS_fdatasync, "writing"}, {SYS_renameat, "writing", 3}, {SYS_mkdirat, "writing", 1},
  {SYS_unlinkat, "removing", 1}, {SYS_openat, "opening", 1},
  {SYS_newfstatat, "looking for", 1}, {SYS_statx, "looking for", 1}, {SYS_faccessat, "looking for", 1},
#ifdef __x86_64__
  {SYS_rename, "writing", 1}, {SYS_mkdir, "writing", 0}, {SYS_unlink, "removing", 0},
  {SYS_stat, "looking for", 0}, {SYS_lstat, "looking for", 0}, {SYS_access, "looking for", 0},
#endif
});
// clang-format on

std::string text_of(const std::string& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

/// By way of the kernel, as the call may return and the memory be gone at any moment.
std::string string_at(uint64_t address) {
  std::ifstream memory("/proc/self/mem");
  std::array<char, PATH_MAX> text{};
  memory.seekg(static_cast<std::streamoff>(address)).get(text.data(), text.size(), '\0');
  return text.data();
}

}  // namespace

bool waits_for_other_thread(pid_t thread) {
  return text_of(fmt::format("/proc/self/task/{}/syscall", thread))
      .starts_with(fmt::format("{} ", SYS_futex));
}

std::string io_counters_of(pid_t thread) {
  return text_of(fmt::format("/proc/self/task/{}/io", thread));
}

std::optional<FileCall> file_call_of(pid_t thread) {
  const std::string folder = fmt::format("/proc/self/task/{}/", thread);
  const std::string registers = text_of(folder + "syscall");
  std::istringstream fields(registers);
  int64_t number = 0;
  std::array<uint64_t, 4> arguments{};
  fields >> number >> std::hex;
  for (uint64_t& argument : arguments) fields >> argument;
  const auto* call = std::ranges::find(calls_on_files, number, &SystemCall::number);
  if (!fields || call == calls_on_files.end()) return std::nullopt;

  std::string path;
  std::string progress = io_counters_of(thread);
  if (call->path_argument >= 0) {
    path = string_at(arguments[call->path_argument]);
  } else {
    std::error_code closed;
    path = std::filesystem::read_symlink(fmt::format("{}fd/{}", folder, arguments[0]), closed);
    // What has no path, devices and the standard streams may be silent for as long as they like.
    if (!path.starts_with('/') || path.starts_with("/dev/") || arguments[0] <= STDERR_FILENO)
      return std::nullopt;
    progress += text_of(fmt::format("{}fdinfo/{}", folder, arguments[0]));
  }
  return FileCall{fmt::format("{} {}", call->action, path), registers + path + progress};
}

}  // namespace lockstep::internal
