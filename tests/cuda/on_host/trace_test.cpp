#include <gmock/gmock.h>

#include "apps/trace_file.h"
#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

const std::string traced_app = STAND_IN_APPS "/train_mnist";
const std::string three_steps = "--max-steps 3 -b 2 --no-validate --bucket-mb 0.1 ";

int64_t occurrences(const std::string& part, const std::string& text) {
  int64_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(GpuTrace, TimesSpansByEventsOnNcclAndThroughTheHost) {
  Workspace workspace(36, 10);
  const Results plain = workspace.train(2, three_steps, traced_app);
  for (const char* backend : {"--dist-backend nccl", "--simulated-latency-ms 1"}) {
    const Results run =
        workspace.train(2, three_steps + "--trace --explain --sync naive " + backend, traced_app);
    EXPECT_TRUE(run.model() == plain.model()) << backend;
    EXPECT_THAT(run.out, HasSubstr("Where the time of epoch 1 went"));
    const TraceFile trace(run.folder);
    EXPECT_EQ(trace.of(1, "collective").size(), 3 * 10) << backend;
    EXPECT_EQ(trace.collectives_during_backward(1), 0) << backend;
    const TraceFile::Event backward = trace.of(1, "backward").at(2);
    const TraceFile::Event data = trace.of(1, "data").at(2);
    EXPECT_GT(backward.begin, data.end) << backend;
    EXPECT_GT(backward.end, backward.begin) << backend;
  }
}

TEST(GpuTrace, MarksEachSpanWithNvtx) {
  Workspace workspace(36, 10);
  workspace.environment = {{"NVTX_INJECTION64_PATH", NVTX_LISTENER}};
  const std::string out = workspace.train(2, three_steps + "--trace", traced_app).out;
  EXPECT_THAT(out, AllOf(HasSubstr("nvtx push forward"), HasSubstr("nvtx push wait for bucket 0"),
                         HasSubstr("nvtx push bucket 2: all_reduce")));
  EXPECT_EQ(occurrences("nvtx push backward", out), 2 * 3);
  EXPECT_EQ(occurrences("nvtx push", out), occurrences("nvtx pop", out));
  EXPECT_EQ(occurrences("nvtx", workspace.train(2, three_steps, traced_app).out), 0);
}

}  // namespace
}  // namespace lockstep::testing
