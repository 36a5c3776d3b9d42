#pragma once

#include <string_view>
#include <vector>

namespace lockstep::stand_in {

struct Export {
  std::string_view name;
  void* function;
};

/// Exports `function` as `name`. It compiles only if the vendor declares `name` with the same type.
#define STAND_IN_EXPORT(name, function)                                                      \
  Export {                                                                                   \
    #name, reinterpret_cast<void*>(                                                          \
               static_cast<decltype(static_cast<decltype(&(function))>(name))>(&(function))) \
  }

std::vector<Export> cublas_exports();
std::vector<Export> cudnn_exports();
std::vector<Export> nccl_exports();

/// A function of the real library. Throws an InputError if there is none.
void* real_function(const char* soname, const char* name);

}  // namespace lockstep::stand_in
