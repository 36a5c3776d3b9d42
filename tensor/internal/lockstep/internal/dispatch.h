#pragma once

#include "lockstep/tensor/dtype.h"

namespace lockstep::internal {

/// Calls `function` with a zero of the C++ type behind `dtype`.
template <typename Function>
auto with_element_type(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::float16: return function(Float16{});
    case DType::bfloat16: return function(BFloat16{});
    case DType::int64: return function(int64_t{});
    case DType::int32: return function(int32_t{});
    case DType::uint8: return function(uint8_t{});
    case DType::float32: break;
  }
  return function(float{});
}

}  // namespace lockstep::internal
