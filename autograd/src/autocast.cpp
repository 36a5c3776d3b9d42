#include "lockstep/autograd/autocast.h"

#include "lockstep/internal/check.h"

namespace lockstep {
namespace {

thread_local std::optional<DType> current;

}  // namespace

Autocast::Autocast(std::optional<DType> dtype) : outer_(current) {
  if (dtype && !is_floating(*dtype)) {
    internal::fail("Autocast: expected a floating-point type, but got {}", *dtype);
  }
  current = dtype;
}

Autocast::~Autocast() {
  current = outer_;
}

std::optional<DType> autocast_dtype() {
  return current;
}

Variable autocast(const Variable& x) {
  return current && x.defined() && is_floating(x.value().dtype()) ? x.to(*current) : x;
}

}  // namespace lockstep
