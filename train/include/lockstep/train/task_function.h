#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>

namespace lockstep::internal {

template <typename Function, typename Arguments, size_t... Index>
auto call_with_leading(Function& function, const Arguments& arguments,
                       std::index_sequence<Index...> /*leading*/) {
  if constexpr (std::invocable<Function&, std::tuple_element_t<Index, Arguments>...>) {
    return function(std::get<Index>(arguments)...);
  } else if constexpr (sizeof...(Index) > 0) {
    return call_with_leading(function, arguments, std::make_index_sequence<sizeof...(Index) - 1>());
  } else {
    static_assert(
        sizeof...(Index) > 0,
        "a function of a train::Task must take the first parameters of its signature in task.h");
  }
}

}  // namespace lockstep::internal

/// The two adapters that let a Task be written with plain lambdas.
namespace lockstep::train {

/// A shared pointer that can also be made from an object of any class derived from `Base`.
template <typename Base>
struct Holder : std::shared_ptr<Base> {
  Holder() = default;
  template <std::derived_from<Base> Derived>
  Holder(Derived object) : std::shared_ptr<Base>(std::make_shared<Derived>(std::move(object))) {}
  template <std::convertible_to<std::shared_ptr<Base>> Pointer>
  Holder(Pointer pointer) : std::shared_ptr<Base>(std::move(pointer)) {}
};

template <typename Signature>
struct TaskFunction;

/// A std::function whose target may leave out parameters at the end.
template <typename Result, typename... Parameters>
struct TaskFunction<Result(Parameters&...)> : std::function<Result(Parameters&...)> {
  TaskFunction() = default;
  template <typename Function>
  TaskFunction(Function callable)
      : std::function<Result(Parameters&...)>([callable](Parameters&... all) mutable -> Result {
          return lockstep::internal::call_with_leading(callable, std::tie(all...),
                                                       std::index_sequence_for<Parameters...>());
        }) {}
};

}  // namespace lockstep::train
