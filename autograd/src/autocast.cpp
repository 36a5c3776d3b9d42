#include "lockstep/autograd/autocast.h"

#include <unordered_map>
#include <utility>

#include "lockstep/internal/check.h"
#include "lockstep/internal/layout.h"
#include "lockstep/internal/training_ops.h"

#include "graph.h"

namespace lockstep {
namespace autograd::internal {

/// Parameters that were converted together, for as long as this is the thread's innermost set.
class Casts {
 public:
  Casts(DType dtype, const std::vector<Variable>& parameters) {
    std::vector<lockstep::internal::Conversion> conversions;
    for (const Variable& parameter : parameters) {
      const Tensor value = parameter.value();
      const bool joins_others =
          value.defined() && value.device() != Device::cpu() && value.is_dense() &&
          is_floating(value.dtype()) && value.dtype() != dtype &&
          (conversions.empty() || value.device() == conversions.front().source.device());
      if (!joins_others) continue;
      conversions.push_back({lockstep::internal::empty_like(value, dtype), value});
      casts_[&VariableAccess::state(parameter)] = {parameter, value, conversions.back().target};
    }
    lockstep::internal::convert_each(conversions);
    for (auto& [state, cast] : casts_) cast.writes = cast.count_writes();
    innermost = this;
  }
  Casts(const Casts&) = delete;
  Casts& operator=(const Casts&) = delete;
  ~Casts() { innermost = outer_; }

  /// Undefined unless `x` was converted to `dtype`, and nothing has changed since.
  static Tensor find(const Variable& x, DType dtype) {
    if (innermost == nullptr) return {};
    const auto found = innermost->casts_.find(&VariableAccess::state(x));
    if (found == innermost->casts_.end()) return {};
    const Cast& cast = found->second;
    const bool is_valid = cast.target.dtype() == dtype && cast.writes == cast.count_writes() &&
                          cast.source.shares_storage_with(x.value());
    return is_valid ? cast.target : Tensor();
  }

 private:
  struct Cast {
    uint64_t count_writes() const { return source.version() + target.version(); }

    Variable parameter;  ///< Held, so that no other variable gets its address.
    Tensor source;
    Tensor target;
    uint64_t writes = 0;
  };

  static inline thread_local const Casts* innermost = nullptr;

  const Casts* outer_ = innermost;
  std::unordered_map<const VariableState*, Cast> casts_;
};

}  // namespace autograd::internal

namespace {

thread_local std::optional<DType> current;

}  // namespace

Autocast::Autocast(std::optional<DType> dtype) : outer_(current) {
  if (dtype && !is_floating(*dtype)) {
    internal::fail("Autocast: expected a floating-point type, but got {}", *dtype);
  }
  current = dtype;
}

Autocast::Autocast(std::optional<DType> dtype, const std::vector<Variable>& parameters)
    : Autocast(dtype) {
  if (dtype) casts_ = std::make_unique<autograd::internal::Casts>(*dtype, parameters);
}

Autocast::~Autocast() {
  current = outer_;
}

std::optional<DType> autocast_dtype() {
  return current;
}

Variable autocast(const Variable& x) {
  if (!current || !x.defined() || !is_floating(x.value().dtype())) return x;
  Tensor cast = autograd::internal::Casts::find(x, *current);
  if (!cast.defined()) return x.to(*current);
  // Each use has a node of its own, so that their gradients are added in the parameter's type.
  return autograd::record("to", std::move(cast), {x}, {}, [](const autograd::Context& context) {
    return autograd::Gradients{context.grad()};
  });
}

}  // namespace lockstep
