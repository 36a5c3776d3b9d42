#include "download/file_lock.h"

#include <cerrno>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>

#include "lockstep/internal/check.h"

namespace lockstep::data {
namespace {

/// A file system without locks lets everyone in. They then repeat each other's work, which is safe
/// for files that appear whole or not at all.
bool try_to_enter(int descriptor) {
  return flock(descriptor, LOCK_EX | LOCK_NB) == 0 || (errno != EWOULDBLOCK && errno != EINTR);
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& path, std::chrono::milliseconds timeout,
                   const std::function<void()>& on_wait)
    : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (!file_.is_open()) {
    internal::reject("cannot create {}: {}", path.string(), internal::last_system_error());
  }
  if (try_to_enter(file_.get())) return;

  on_wait();
  const auto start = std::chrono::steady_clock::now();
  while (!try_to_enter(file_.get())) {
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    internal::require(waited < timeout, "gave up after {:.0f} s: another process still holds {}",
                      waited.count(), path.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

}  // namespace lockstep::data
