#pragma once

namespace lockstep::cuda {

/// Looks up a function of cuBLAS, cuDNN or NCCL, and opens the library if this is its first use.
/// Linking to them would slow every start, and keep the program from starting without them.
/// Throws an InputError that says what is missing.
void* find_function(const char* soname, const char* name);

/// Becomes a pointer to the function, of whichever type it initialises.
struct Symbol {
  template <typename Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(find_function(soname, name));
  }

  const char* soname;
  const char* name;
};

}  // namespace lockstep::cuda
