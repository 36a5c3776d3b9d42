// `lockstep bench` on stand-ins for two GPUs, whose times mean nothing.

#include "bench/bench.h"

namespace lockstep::testing {
namespace {

Json results_of(std::vector<std::string> flags, const std::string& gpus = "900") {
  const TempFolder folder;
  flags.insert(flags.begin(), {LOCKSTEP_PROGRAM, "bench"});
  flags.insert(flags.end(), {"--seconds", "0", "-o", folder / "results.json"});
  const Finished finished = run(flags, {{"STAND_IN_GPUS", "2"}, {"STAND_IN_ARCH", gpus}});
  EXPECT_EQ(finished.status, 0) << finished.err;
  return Json::parse(read_file(folder / "results.json")).at("results");
}

TEST(Bench, SplitsAStepOnTwoGpusAndSetsItAgainstTheirMatmul) {
  const Json results =
      results_of({"step", "-a", "lenet", "-b", "1", "-n", "2", "--precision=fp16"});
  const Json& peak = results.front();
  const Json& step = results.back();
  EXPECT_THAT(peak.at("name").get<std::string>(), ::testing::StartsWith("matmul"));
  EXPECT_EQ(step.at("config").at("dist_backend"), "nccl");
  double total = 0;
  for (const double part : step.at("parts")) {
    EXPECT_GT(part, 0);
    total += part;
  }
  EXPECT_NEAR(total / step.at("seconds").at("median").get<double>(), 1, 1e-9);
  const double rate = step.at("figures").at("flop_per_second");
  const double of_one_gpu = peak.at("figures").at("flop_per_second");
  EXPECT_DOUBLE_EQ(step.at("figures").at("share_of_peak"), rate / (2 * of_one_gpu));
}

TEST(Bench, RecordsWhetherTheStepWasAGraph) {
  const auto is_graph_with = [](const std::string& flag) {
    const Json results = results_of({"step", "--dataset=mnist", "-a", "lenet", "-b1", "-n2", flag});
    return results.back().at("config").at("cuda_graph").get<bool>();
  };
  EXPECT_TRUE(is_graph_with("--dist-backend=nccl"));
  EXPECT_FALSE(is_graph_with("--dist-backend=gloo"));
  EXPECT_FALSE(is_graph_with("--no-cuda-graph"));
}

TEST(Bench, CountsTheBytesOfTheChosenPrecision) {
  const Json results = results_of({"ops", "-a", "resnet20", "-b", "1", "--precision=bf16",
                                   "--filter", "batch-norm 64", "matmul", "3-16"});
  ASSERT_EQ(results.size(), 1 + 3 + 2 + 3);
  EXPECT_EQ(results.at(4).at("name"), "batch-norm 64 8px b1 forward");
  EXPECT_EQ(results.at(4).at("figures").at("bytes"), 2 * 2 * 64 * 8 * 8);
}

TEST(Bench, ChoosesThePrecisionOfTheGpusThatItUses) {
  const auto precision_with = [](const std::string& flag) {
    const Json results = results_of({"all-reduce", "--bytes=4", flag}, "750,900");
    return results.at(0).at("config").at("precision").get<std::string>();
  };
  EXPECT_EQ(precision_with("--device=cuda"), "fp32");
  EXPECT_EQ(precision_with("--device=cuda:1"), "tf32");
  expect_refusal(run({LOCKSTEP_PROGRAM, "bench", "--device", "cuda:2"}, {{"STAND_IN_GPUS", "2"}}),
                 "there is no GPU 2");
}

TEST(Bench, RefusesThreadsForAGpu) {
  expect_refusal(run({LOCKSTEP_PROGRAM, "bench", "--threads", "2"}, {{"STAND_IN_GPUS", "1"}}),
                 "--threads has no use on a GPU");
}

}  // namespace
}  // namespace lockstep::testing
