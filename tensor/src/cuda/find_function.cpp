#include <string>

#include <dlfcn.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/cuda/library.h"

namespace lockstep::cuda {
namespace {

/// Where the system looks, and then in the toolkit that Lockstep was built with.
void* open_library(const char* soname) {
  constexpr int flags = RTLD_LAZY | RTLD_LOCAL;
  if (void* library = dlopen(soname, flags)) return library;
  const std::string cause = dlerror();
  if (void* library =
          dlopen(fmt::format("{}/{}", LOCKSTEP_TOOLKIT_LIBRARIES, soname).c_str(), flags)) {
    return library;
  }
  internal::reject("cannot load {}; install it, or add its folder to LD_LIBRARY_PATH ({})", soname,
                   cause);
}

}  // namespace

void* find_function(const char* soname, const char* name) {
  void* function = dlsym(open_library(soname), name);
  if (function == nullptr) internal::reject("{} has no {}; install a newer version", soname, name);
  return function;
}

}  // namespace lockstep::cuda
