// A library to preload, which the environment steers:
//
//   HANG_CALL, HANG_PATH  That call never returns on a file whose path contains that text.
//   NO_LOCKS              The file system has no locks.
//   CORES                 The affinity mask seems to have the cores with these digits.
//   OMP_PROC_BIND         The process is tied to one core, as by OpenMP.

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include <dirent.h>
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

namespace {

void hang_if_named(std::string_view call, int descriptor) {
  const char* named_call = std::getenv("HANG_CALL");
  if (named_call == nullptr || call != named_call) return;
  std::error_code ignored;
  const std::string path =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
  while (path.find(std::getenv("HANG_PATH")) != std::string::npos) pause();
}

template <typename Function>
Function* next(Function* /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

[[gnu::constructor]] void bind_like_openmp() {
  if (std::getenv("OMP_PROC_BIND") == nullptr) return;
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
}

}  // namespace

// These take the C library's place, under other names in the source so as not to clash with its
// inline versions.
// NOLINTBEGIN(misc-use-internal-linkage)
ssize_t hanging_read(int descriptor, void* to, size_t size) asm("read");
ssize_t hanging_write(int descriptor, const void* from, size_t size) asm("write");
int hanging_fsync(int descriptor) asm("fsync");
dirent* hanging_readdir(DIR* folder) asm("readdir");
int hanging_fflush(FILE* stream) asm("fflush");
int lock_or_not(int descriptor, int operation) asm("flock");
int pretended_affinity(pid_t process, size_t bytes, cpu_set_t* cores) asm("sched_getaffinity");
// NOLINTEND(misc-use-internal-linkage)

ssize_t hanging_read(int descriptor, void* to, size_t size) {
  hang_if_named("read", descriptor);
  return next(hanging_read, "read")(descriptor, to, size);
}

ssize_t hanging_write(int descriptor, const void* from, size_t size) {
  hang_if_named("write", descriptor);
  return next(hanging_write, "write")(descriptor, from, size);
}

int hanging_fsync(int descriptor) {
  hang_if_named("fsync", descriptor);
  return next(hanging_fsync, "fsync")(descriptor);
}

dirent* hanging_readdir(DIR* folder) {
  hang_if_named("readdir", dirfd(folder));
  return next(hanging_readdir, "readdir")(folder);
}

int hanging_fflush(FILE* stream) {
  if (stream != nullptr) hang_if_named("fflush", fileno(stream));
  return next(hanging_fflush, "fflush")(stream);
}

int lock_or_not(int descriptor, int operation) {
  if (std::getenv("NO_LOCKS") == nullptr) return next(lock_or_not, "flock")(descriptor, operation);
  errno = ENOSYS;
  return -1;
}

int pretended_affinity(pid_t process, size_t bytes, cpu_set_t* cores) {
  const char* digits = std::getenv("CORES");
  if (digits == nullptr)
    return next(pretended_affinity, "sched_getaffinity")(process, bytes, cores);
  CPU_ZERO_S(bytes, cores);
  for (const char digit : std::string_view(digits)) CPU_SET_S(digit - '0', bytes, cores);
  return 0;
}
