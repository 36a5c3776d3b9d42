// A library to preload. A call named by HANG_CALL on a file whose path contains HANG_PATH never
// returns, as on a hung mount. And like OpenMP, it ties the process to one core under
// OMP_PROC_BIND.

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
ssize_t hanging_read(int descriptor, void* to, size_t size) asm("read");
ssize_t hanging_write(int descriptor, const void* from, size_t size) asm("write");
int hanging_fsync(int descriptor) asm("fsync");
dirent* hanging_readdir(DIR* folder) asm("readdir");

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
