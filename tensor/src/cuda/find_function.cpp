#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <dlfcn.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/cuda/library.h"

namespace lockstep::cuda {
namespace {

/// A link to the header is followed to the package that holds it.
std::string libraries_beside(const std::filesystem::path& header) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(header, error);
  return (error ? header : real).parent_path().parent_path() / "lib";
}

/// The toolkit that Lockstep was built with, the folders beside the headers that it was built with,
/// as in NVIDIA's wheels, and the conda environment that is active.
std::vector<std::string> fallback_folders() {
  std::vector<std::string> folders = {LOCKSTEP_TOOLKIT_LIBRARIES,
                                      libraries_beside(LOCKSTEP_CUDNN_HEADER),
                                      libraries_beside(LOCKSTEP_NCCL_HEADER)};
  if (const char* conda = std::getenv("CONDA_PREFIX"); conda != nullptr && *conda != 0)
    folders.push_back(fmt::format("{}/lib", conda));
  return folders;
}

/// Where the system looks comes first.
void* open_library(const char* soname) {
  constexpr int flags = RTLD_LAZY | RTLD_LOCAL;
  if (void* library = dlopen(soname, flags)) return library;
  const std::string cause = dlerror();
  for (const std::string& folder : fallback_folders()) {
    if (void* library = dlopen(fmt::format("{}/{}", folder, soname).c_str(), flags)) return library;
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
