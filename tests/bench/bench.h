#pragma once

#include <sstream>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/subprocess.h"

namespace lockstep::testing {

using Json = nlohmann::json;

/// Runs `lockstep bench` with the space-separated `words`, and then `more` as they are.
inline Finished bench(const std::string& words, const std::vector<std::string>& more = {}) {
  std::vector<std::string> command = {LOCKSTEP_PROGRAM, "bench"};
  std::istringstream stream(words);
  for (std::string word; stream >> word;) command.push_back(word);
  command.insert(command.end(), more.begin(), more.end());
  return run(command, {{"CUDA_VISIBLE_DEVICES", ""}});
}

inline void expect_refusal(const Finished& finished, const std::string& cause) {
  EXPECT_EQ(finished.status, 2) << cause;
  EXPECT_THAT(finished.last_error_line(), ::testing::HasSubstr(cause));
  EXPECT_EQ(finished.out, "") << cause;
}

}  // namespace lockstep::testing
