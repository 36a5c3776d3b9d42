#pragma once

#include <concepts>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>  // A Shape is a range, so this must come before one is first formatted.

#include "lockstep/tensor/device.h"
#include "lockstep/tensor/dtype.h"
#include "lockstep/tensor/error.h"
#include "lockstep/tensor/shape.h"

namespace lockstep::internal {

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

/// Fails because of a file, flag or setting that the user gave.
template <typename... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) [[unlikely]] {
    fail(message, std::forward<Args>(args)...);
  }
}

template <typename T>
struct FormatWithToString : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(to_string(value), context);
  }
};

}  // namespace lockstep::internal

template <>
struct fmt::formatter<lockstep::Shape> : lockstep::internal::FormatWithToString<lockstep::Shape> {};
template <>
struct fmt::formatter<lockstep::DType> : lockstep::internal::FormatWithToString<lockstep::DType> {};
template <>
struct fmt::formatter<lockstep::Device> : lockstep::internal::FormatWithToString<lockstep::Device> {
};
