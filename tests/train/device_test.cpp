#include <gmock/gmock.h>

#include "lockstep/tensor/cuda.h"

#include "train/toy_task.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Such as "cuda 1", or "cpu".
std::string place_of(const train::Task& task, const std::string& flags) {
  const train::Options options = options_from(task, flags);
  return options.device + (options.gpu ? " " + std::to_string(*options.gpu) : "");
}

TEST(DeviceFlag, ANumberAfterCudaIsTheGpu) {
  EXPECT_EQ(place_of(toy_task(), "--device cuda:3"), "cuda 3");
  EXPECT_EQ(place_of(toy_task(), "--device cuda:3 --gpu 3"), "cuda 3");
}

TEST(DeviceFlag, TheCommandLineOverridesEitherWayToNameAGpu) {
  const TempFolder folder;
  write_file(folder / "device.toml", "device = \"cuda:1\"\n");
  write_file(folder / "gpu.toml", "gpu = 1\n");
  const std::string config = " --config " + (folder / "device.toml").string();
  EXPECT_EQ(place_of(toy_task(), config), "cuda 1");
  EXPECT_EQ(place_of(toy_task(), "--gpu 2" + config), "cuda 2");
  EXPECT_EQ(place_of(toy_task(), "--device cpu" + config), "cpu");
  EXPECT_EQ(place_of(toy_task(), "--device cuda:2 --config " + (folder / "gpu.toml").string()),
            "cuda 2");

  train::Task task = toy_task();
  task.defaults.device = "cuda:1";
  EXPECT_EQ(place_of(task, ""), "cuda 1");
  EXPECT_EQ(place_of(task, "--gpu 2"), "cuda 2");
  task.defaults = {.gpu = 1};
  EXPECT_EQ(place_of(task, "--device cuda:2"), "cuda 2");
}

TEST(DeviceFlag, BadNumbersAndContradictionsAreRefused) {
  const std::string bad_number = "--device: expected cuda:N with a whole number N from 0 to 1023";
  for (const auto& [flags, cause] : std::map<std::string, std::string>{
           {"--device cuda:", bad_number},
           {"--device cuda:N", bad_number},
           {"--device cuda:-1", bad_number},
           {"--device cuda:1024", bad_number},
           {"--device cuda:0,1", bad_number},
           {"--device cpu:0", "expected one of auto, cpu, cuda, cuda:N"},
           {"--device cuda:1 --gpu 0", "--device cuda:1 contradicts --gpu 0"},
           {"--device cuda:1 --multiprocessing-distributed", "cannot go with --device cuda:1"}}) {
    const auto parse = [text = flags] { options_from(toy_task(), text); };
    EXPECT_THAT(parse, ThrowsMessage<InputError>(HasSubstr(cause))) << flags;
  }
}

TEST(DeviceFlag, OptionsThatAProgramMadeMayHaveANumberToo) {
  EXPECT_THAT([] { train::init_process_group({.device = "cuda:1023"}); },
              ThrowsMessage<InputError>(HasSubstr("cuda")));
  EXPECT_THAT([] { train::init_process_group({.device = "cuda:1", .gpu = 0}); },
              ThrowsMessage<InputError>(HasSubstr("contradicts --gpu 0")));
}

TEST(PrecisionFlag, AutoLeavesTheCpusRunsAndFilesAsFp32DoesThem) {
  EXPECT_EQ(options_from(toy_task(), "").precision, "auto");
  const TempFolder folder;
  std::string seen;
  const auto watch = [&](train::Task& task, int rank, std::atomic<int>& /*interrupt*/) {
    if (rank != 0) return;
    task.data = [&seen, data = task.data](train::Setup& setup) {
      seen = setup.options.precision;
      return data(setup);
    };
  };
  const FinishedRun chosen = run_toy(folder / "a", 2, "--max-steps 2", watch);
  const FinishedRun named = run_toy(folder / "b", 2, "--max-steps 2 --precision fp32");
  EXPECT_EQ(seen, "fp32");
  EXPECT_FALSE(cuda::tf32());
  EXPECT_EQ(chosen.json("summary.json")["config"]["precision"], "fp32");
  EXPECT_TRUE(chosen.bytes("model.safetensors") == named.bytes("model.safetensors"));
  for (const FinishedRun& run : {chosen, named})
    EXPECT_EQ(run.json("details.json")["command"], "lockstep launch -n 2 -- toy --max-steps 2");
  EXPECT_EQ(run_toy(folder / "a", 1, "--resume auto --max-steps 3 --precision fp32").error, "");
  EXPECT_EQ(run_toy(folder / "b", 1, "--resume auto --max-steps 3").error, "");
}

}  // namespace
}  // namespace lockstep::testing
