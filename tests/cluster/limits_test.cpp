
#include <gmock/gmock.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/cores.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/safetensors.h"

#include "apps/job.h"
#include "cluster/helpers.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

TEST(Cores, OfAPinnedRankAreNotDividedAgain) {
  if (!internal::own_core_limits().quotas.empty()) GTEST_SKIP() << "a CPU quota would decide";
  const Workspace workspace(1, 1);
  const auto threads_on = [&](const char* first, const char* second) {
    const std::string flags = "--overwrite --world-size 2 --dist-url file://" +
                              (workspace / "sync").string() + " --rank ";
    Subprocess other(workspace.command(flags + "1", own_task), on_bad_machine({{"CORES", second}}));
    EXPECT_EQ(
        run(workspace.command(flags + "0", own_task), on_bad_machine({{"CORES", first}})).status,
        0);
    EXPECT_EQ(other.wait().status, 0);
    return Results{workspace / "run"}.summary()["environment"]["threads"];
  };
  EXPECT_EQ(threads_on("0123", "4567"), 4);
  EXPECT_EQ(threads_on("0123", "2345"), 3);
  EXPECT_EQ(threads_on("0123", "0123"), 2);
}

TEST(Cores, ComeBackFromOpenMp) {
  Workspace workspace(1, 1);
  workspace.environment = on_bad_machine({{"OMP_PROC_BIND", "close"}});
  EXPECT_EQ(workspace.train(1, "", own_task).summary()["environment"]["threads"],
            cpu::available_cores());
  EXPECT_EQ(run(launched("-n 1", {"printenv", "OMP_NUM_THREADS"}), workspace.environment).out,
            fmt::format("[rank 0] {}\n", cpu::available_cores()));
}

TEST(OpenFiles, AreRaisedByRanksAndByTheLauncher) {
  const Workspace workspace(1, 1);
  const Arguments command = workspace.command("--max-steps 1 --overwrite", own_task);
  const Arguments each = in_shell(R"(ulimit -Sn 24; exec "$@")", command);
  const Finished finished = run(in_shell(R"(ulimit -Sn 24; exec "$@")", launched("-n 12", each)));
  EXPECT_EQ(finished.status, 0) << finished.err;

  const Finished refused = run(in_shell(R"(ulimit -n 24; "$@" --rank 0 --world-size 12)", command));
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.last_error_line(), HasSubstr("the hard limit is 24"));
}

TEST(VirtualRanks, ShareTheWorkers) {
  const Workspace workspace(2048, 1);
  Job job(workspace, {"--epochs 1000 -b 2 -p 1 --threads 1 -j 2 --virtual-ranks 256"});
  job.wait_until_training();
  const fs::directory_iterator threads(fmt::format("/proc/{}/task", job[0].pid()));
  EXPECT_LT(std::distance(threads, {}), 12);
}

std::string with_length(const std::string& header) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header;
}

/// Each of these files would take far more memory than a machine has, or minutes.
class Refusal : public ::testing::Test {
 protected:
  std::string predict() const {
    const Finished finished =
        run({workspace.command("", "lockstep").front(), "predict", file, "picture.jpg"});
    EXPECT_EQ(finished.status, 2);
    return finished.last_error_line();
  }

  Workspace workspace{8, 8};
  const std::string file = workspace / "file.safetensors";
};

TEST_F(Refusal, OfAHugeFileComesFromItsFirstBytes) {
  constexpr uint64_t bytes = uint64_t{1} << 40;
  const std::string weights = with_length(
      fmt::format(R"({{"a":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}}}})", bytes));
  for (const auto& [start, cause] : {std::pair(std::string(), "not a safetensors file"),
                                     {weights, "not a Lockstep checkpoint"}}) {
    write_file(file, start);
    fs::resize_file(file, start.size() + bytes);
    EXPECT_THAT(workspace.refusal("--resume " + file), HasSubstr(cause));
  }
  EXPECT_THAT(run({workspace.command("", "lockstep").front(), "bench", "compare", file, file}).err,
              HasSubstr("over 64 MiB"));
}

TEST_F(Refusal, OfEndlessJsonNamesTheLimit) {
  const std::string brackets(1'000'000, '[');
  write_file(file, with_length(R"({"a":)" + brackets));
  EXPECT_THAT(predict(), HasSubstr("more than 64 levels"));
  std::string zeros = R"({"a":[)";
  for (int i = 0; i < 2'000'000; ++i) zeros += "0,";
  write_file(file, with_length(zeros));
  EXPECT_THAT(predict(), HasSubstr("more than 2000000 values"));
  save_safetensors(file, {.metadata = {{"lockstep_model", brackets}}});
  EXPECT_THAT(predict(), HasSubstr("model card is damaged: it is nested too deeply"));

  // Inside a string, they are only text.
  const std::string text = "\\\"" + brackets + "\\";
  save_safetensors(file, {.metadata = {{"a", text}, {"b", text}}});
  EXPECT_EQ(load_safetensors(file).metadata.at("b"), text);
}

TEST_F(Refusal, OfAHeadThatDoesNotFitComesBeforeTheModelIsBuilt) {
  Safetensors weights =
      load_safetensors(workspace.train(1, "--max-steps 1").folder / "model.safetensors");
  weights.metadata.clear();
  for (const Shape& shape : {Shape{int64_t{1} << 31, 0}, Shape{int64_t{1} << 24, 1}}) {
    weights.tensors["fc3.weight"] = Tensor::zeros(shape, {DType::uint8});
    save_safetensors(file, weights);
    for (const std::string flags : {"--init-from ", "--evaluate --init-from "})
      EXPECT_THAT(workspace.refusal(flags + file), HasSubstr("fc3.weight"));
    EXPECT_THAT(predict(), HasSubstr("its tensors are not those of"));
  }
}

TEST_F(Refusal, OfAGlobalBatchThatOverflows) {
  EXPECT_THAT(workspace.refusal("-b 1000000000 --accumulate 1000000000 --virtual-ranks 10"),
              HasSubstr("the global batch is too large"));
}

}  // namespace
}  // namespace lockstep::testing
