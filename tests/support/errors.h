#pragma once

#include <string>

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

}  // namespace lockstep::testing
