#include <iostream>
#include <string>

#include <gtest/gtest.h>

#include "lockstep/tensor/cuda.h"

#include "cuda/portable/helpers.h"

void lockstep::testing::in_each_stream_order(const std::function<void()>& check) {
  check();
}

int main(int argc, char** argv) {
  constexpr int status_skipped = 77;
  testing::InitGoogleTest(&argc, argv);
  const std::string cause = lockstep::cuda::why_unusable();
  if (cause.empty() || ::testing::GTEST_FLAG(list_tests)) return RUN_ALL_TESTS();
  std::cout << "Skipped, because there is no GPU to test: " << cause << '\n';
  return status_skipped;
}
