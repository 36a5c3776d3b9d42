#include "lockstep/tensor/dtype.h"

#include "lockstep/internal/dispatch.h"

namespace lockstep {

size_t size_of(DType dtype) {
  return internal::with_element_type(dtype, [](auto element) { return sizeof(element); });
}

std::string to_string(DType dtype) {
  switch (dtype) {
    case DType::float16: return "float16";
    case DType::bfloat16: return "bfloat16";
    case DType::int64: return "int64";
    case DType::int32: return "int32";
    case DType::uint8: return "uint8";
    case DType::float32: break;
  }
  return "float32";
}

}  // namespace lockstep
