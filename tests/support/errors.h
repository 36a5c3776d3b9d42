#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "lockstep/tensor/error.h"

namespace lockstep::testing {

/// The message of the `Expected` error that `action` throws, for EXPECT_THAT(..., HasSubstr(...)).
template <typename Expected = Error, typename Action>
std::string error_from(const Action& action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

inline ::testing::AssertionResult is_refused(const std::function<void()>& action,
                                             std::initializer_list<std::string_view> parts) {
  const std::string message = error_from(action);
  for (const std::string_view part : parts) {
    if (message.find(part) == std::string::npos || message.find('\n') != std::string::npos) {
      return ::testing::AssertionFailure()
             << "expected one line with '" << part << "': " << message;
    }
  }
  return ::testing::AssertionSuccess();
}

/// The expression must throw an Error of one line, which holds each of the texts that follow.
#define EXPECT_REFUSED(expression, ...) \
  EXPECT_TRUE(::lockstep::testing::is_refused([&] { (void)(expression); }, {__VA_ARGS__}))

}  // namespace lockstep::testing
