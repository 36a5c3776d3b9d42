// Hands the backend the stand-in's functions in place of NVIDIA's.

#include "libraries.h"

#include <filesystem>
#include <string>

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "lockstep/internal/cuda/library.h"
#include "lockstep/tensor/error.h"

#include "stand_in/control.h"

namespace lockstep::stand_in {
namespace {

std::vector<Export> exports_of(const std::string& soname) {
  if (soname != settings().missing_library) {
    if (soname == "libcublas.so." + std::to_string(CUDART_VERSION / 1000)) return cublas_exports();
    if (soname == "libcudnn.so.9") return cudnn_exports();
    if (soname == "libnccl.so.2") return nccl_exports();
  }
  throw InputError(soname + ": cannot open shared object file: No such file or directory");
}

}  // namespace

void* real_function(const char* soname, const char* name) {
  void* library = dlopen(soname, RTLD_LAZY);
  if (!library) {
    const auto package =
        std::filesystem::weakly_canonical(CUDNN_HEADER).parent_path().parent_path();
    library = dlopen((package / "lib" / soname).c_str(), RTLD_LAZY);
  }
  void* function = library ? dlsym(library, name) : nullptr;
  if (!function) throw InputError(dlerror());
  return function;
}

}  // namespace lockstep::stand_in

void* lockstep::cuda::find_function(const char* soname, const char* name) {
  for (const stand_in::Export& entry : stand_in::exports_of(soname)) {
    if (entry.name == name) return entry.function;
  }
  throw InputError(std::string("the stand-in for ") + soname + " has no " + name);
}
