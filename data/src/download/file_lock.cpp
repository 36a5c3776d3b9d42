#include "download/file_lock.h"

#include <algorithm>
#include <cerrno>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/stall.h"

#include "download/transfer.h"

namespace lockstep::data {
namespace {

/// A file system without locks lets everyone in. They then repeat each other's work, which is safe
/// for files that appear whole or not at all.
bool try_to_enter(int descriptor, const std::filesystem::path& path) {
  const internal::FileWait wait("locking", path);
  return flock(descriptor, LOCK_EX | LOCK_NB) == 0 || (errno != EWOULDBLOCK && errno != EINTR);
}

uintmax_t bytes_in(const std::filesystem::path& folder) {
  uintmax_t bytes = 0;
  std::error_code changing;
  for (const auto& entry : std::filesystem::directory_iterator(folder, changing)) {
    // A network file system brings the size up to date when the file is opened.
    const internal::FileDescriptor file(
        open(entry.path().c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    bytes += entry.file_size(changing);
  }
  return bytes;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& path, std::chrono::milliseconds timeout,
                   const std::function<void()>& on_wait)
    : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (!file_.is_open()) {
    internal::reject("cannot create {}: {}", path.string(), internal::last_system_error());
  }
  if (try_to_enter(file_.get(), path)) return;

  on_wait();
  auto start = std::chrono::steady_clock::now();
  for (uintmax_t bytes = 0; !try_to_enter(file_.get(), path);) {
    if (const uintmax_t now = bytes_in(path.parent_path()); std::exchange(bytes, now) != now)
      start = std::chrono::steady_clock::now();
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    internal::require(waited < timeout,
                      "gave up after {:.0f} s without progress: another process still holds {}",
                      waited.count(), path.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

void download_under_lock(const std::filesystem::path& folder, const std::string& title,
                         const DownloadOptions& options, const std::function<void()>& download) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) internal::reject("cannot create {}: {}", folder.string(), error.message());
  bool has_waited = false;
  const FileLock lock(folder / ".lock", options.lock_timeout, [&] {
    has_waited = true;
    report(options, "waiting for another process to download " + title);
  });

  // The lock's file holds the error of its last owner.
  std::string cause(4096, '\0');
  cause.resize(std::max<ssize_t>(pread(lock.descriptor(), cause.data(), cause.size(), 0), 0));
  if (has_waited && !cause.empty()) throw InputError(internal::escape_controls(cause));
  [[maybe_unused]] const int ignored = ftruncate(lock.descriptor(), 0);
  try {
    download();
  } catch (const InputError& failure) {
    internal::write_all(lock.descriptor(), failure.what());
    throw;
  }
}

}  // namespace lockstep::data
