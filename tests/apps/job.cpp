#include "apps/job.h"

#include <chrono>
#include <thread>

namespace lockstep::testing {

Job::Job(const Workspace& workspace, const std::vector<std::string>& flags_by_rank,
         const std::string& app) {
  const std::string common = " --world-size " + std::to_string(flags_by_rank.size()) +
                             " --dist-url tcp://127.0.0.1:" + std::to_string(free_port()) + " ";
  for (size_t rank = flags_by_rank.size(); rank-- > 0;) {
    ranks_.emplace_front(
        workspace.command("--rank " + std::to_string(rank) + common + flags_by_rank[rank], app),
        workspace.environment);
  }
}

void Job::wait_until_training(std::optional<int> step) {
  const std::string logged = "  step " + (step ? std::to_string(*step) + "/" : "");
  for (int i = 0; i < 6000 && ranks_[0].out().find(logged) == std::string::npos; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Job::expect_all_to_end(int status, const ::testing::Matcher<std::string>& last_error_line) {
  for (Subprocess& rank : ranks_) {
    Finished finished = rank.wait();
    EXPECT_EQ(finished.status, status);
    finished.err = without_warnings_of_one_answer(finished.err);
    EXPECT_THAT(finished.last_error_line(), last_error_line);
  }
}

}  // namespace lockstep::testing
