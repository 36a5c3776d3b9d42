#include <chrono>
#include <fstream>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/safetensors.h"

#include "apps/job.h"
#include "stand_in/control.h"

namespace lockstep::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

const std::string train_mnist = STAND_IN_APPS "/train_mnist";
const std::string train_cifar = STAND_IN_APPS "/train_cifar";

/// How far a run on the GPU ends from the CPU's, as a share of the way that the CPU's went.
class Comparison {
 public:
  Comparison(int ranks, std::string flags, std::string app)
      : ranks_(ranks),
        flags_(std::move(flags) + " "),
        app_(std::move(app)),
        on_cpu_(workspace.train(ranks, flags_ + "--device cpu", app_)),
        way_(distance(workspace.train(1, flags_ + "--device cpu --max-steps 0", app_), on_cpu_)) {}

  Results on_gpu(const std::string& flags = "") {
    return workspace.train(ranks_, flags_ + flags, app_);
  }
  double error_of(const Results& run) const { return distance(run, on_cpu_) / way_; }
  const Results& on_cpu() const { return on_cpu_; }

  Workspace workspace{36, 10};

 private:
  int ranks_;
  std::string flags_;
  std::string app_;
  Results on_cpu_;
  double way_;
};

TEST(GpuTrainer, ATaskOfNamedTensorsGetsTheDeviceAndThePrecisions) {
  Comparison wave(2, "--max-steps 3 --width 8 --optimizer sgd --val-batch-size 500",
                  STAND_IN_APPS "/wave");
  EXPECT_LT(wave.error_of(wave.on_gpu("--precision fp32")), 1e-4);
  const Results in_bf16 = wave.on_gpu("--precision bf16");
  EXPECT_GT(wave.error_of(in_bf16), 1e-5);
  EXPECT_LT(wave.error_of(in_bf16), 0.05);
  EXPECT_NEAR(in_bf16.summary()["validation"]["mae"], wave.on_cpu().summary()["validation"]["mae"],
              0.02);
}

TEST(GpuTrainer, LenetOnThreeNcclRanksHasOneResultInAnyStreamOrder) {
  Comparison lenet(3, "--epochs 1 -b 4 --bucket-mb 0.05 --precision fp32", train_mnist);
  const Results first = lenet.on_gpu();
  EXPECT_LT(lenet.error_of(first), 1e-4);
  EXPECT_THAT(first.out, AllOf(HasSubstr("--device auto chose the GPU"), HasSubstr("over NCCL"),
                               HasSubstr("rank 2 of 3 (local rank 2): cuda:2")));
  EXPECT_EQ(first.summary()["environment"]["backend"], "nccl");
  EXPECT_EQ(first.summary()["validation"]["correct_top1"],
            lenet.on_cpu().summary()["validation"]["correct_top1"]);

  for (const stand_in::Drain drain : stand_in::all_drains) {
    if (drain == stand_in::Settings().drain) continue;
    lenet.workspace.environment = {{"STAND_IN_DRAIN", stand_in::name_of(drain)},
                                   {"STAND_IN_THREAD_ORDER", "descending"}};
    EXPECT_TRUE(lenet.on_gpu().model() == first.model()) << stand_in::name_of(drain);
  }

  lenet.workspace.environment = {{"STAND_IN_NCCL_VERSION", "22501"}};
  EXPECT_TRUE(lenet.on_gpu().model() == first.model()) << "with blocking calls";

  lenet.workspace.environment = {{"STAND_IN_GPUS", "1"}};
  const Results shared = lenet.on_gpu();
  EXPECT_THAT(shared.out, HasSubstr("over Gloo, by way of host memory: rank 0 and rank 1 share"));
  EXPECT_TRUE(shared.model() == first.model());
}

TEST(GpuTrainer, AResnetOnThreeNcclRanksEndsWhereTheCpusDoes) {
  Comparison resnet(3, "-a resnet20 -b 2 --max-steps 1 --sync-bn --no-validate", train_cifar);
  resnet.workspace.environment = {{"STAND_IN_DRAIN", "shuffled"}, {"LOCKSTEP_CUDA_CACHE", "0"}};
  EXPECT_LT(resnet.error_of(resnet.on_gpu("--precision fp32")), 2e-2);
}

TEST(GpuTrainer, EachPrecisionRoundsInItsOwnWay) {
  Comparison lenet(1, "--epochs 1 -b 12", train_mnist);
  const double exact = lenet.error_of(lenet.on_gpu("--precision fp32 --no-deterministic --gpu 1"));
  EXPECT_LT(exact, 1e-4);
  for (const auto& [flag, most] :
       {std::pair("--precision tf32", 0.1), {"--fp16", 0.1}, {"--precision bf16", 0.3}}) {
    const double error = lenet.error_of(lenet.on_gpu(flag));
    EXPECT_GT(error, 5 * exact) << flag;
    EXPECT_LT(error, most) << flag;
  }
}

TEST(GpuTrainer, AnOverflowInFloat16IsASkippedStep) {
  Workspace workspace(12, 0);
  Safetensors weights =
      load_safetensors(workspace.train(1, "--max-steps 0").folder / "model.safetensors");
  weights.tensors.at("fc3.weight") *= 300;
  save_safetensors(workspace / "steep.safetensors", weights);
  const std::string flags =
      "--fp16 -b 2 -p 1 --init-from " + (workspace / "steep.safetensors").string();

  const Results run = workspace.train(3, flags + " --max-steps 2", train_mnist);
  EXPECT_THAT(run.out, HasSubstr("loss scale 16384, 2 skipped"));
  EXPECT_TRUE(run.model() == read_file(workspace / "steep.safetensors"));
}

TEST(GpuTrainer, ALostOrFrozenPeerEndsTheRunWithAMessage) {
  Workspace workspace(12, 0);
  const std::string flags = "--epochs 100000 -b 1 -p 1 --lr 0.001 --overwrite ";
  for (const char* nccl_reaction : {"hang", "error"}) {
    workspace.environment = {{"STAND_IN_LOST_PEER", nccl_reaction}};
    Job job(workspace, {flags, flags, flags}, train_mnist);
    job.wait_until_training();
    job[2].signal(SIGKILL);
    for (const int rank : {0, 1}) {
      const Finished survivor = job[rank].wait(20s);
      EXPECT_EQ(survivor.status, 1);
      EXPECT_THAT(survivor.last_error_line(), HasSubstr("lost the connection to rank 2 (killed"));
    }
  }
  Job job(workspace, {flags + "--dist-timeout 5", flags}, train_mnist);
  job.wait_until_training();
  job[1].signal(SIGSTOP);
  const Finished survivor = job[0].wait(30s);
  EXPECT_EQ(survivor.status, 1);
  EXPECT_THAT(survivor.last_error_line(),
              HasSubstr("timed out after 5 s waiting for rank 1 (silent"));
}

TEST(GpuTrainer, SaysWhyItCannotDoAsAsked) {
  struct Case {
    Environment machine;
    std::vector<std::string> flags_by_rank;
    const char* message;
  };
  const std::string nccl = "--dist-backend nccl";
  Workspace workspace(4, 0);
  for (const auto& [machine, flags_by_rank, message] : std::vector<Case>{
           {{{"STAND_IN_GPUS", "no-driver"}}, {"--device cuda"}, "no NVIDIA driver"},
           {{{"STAND_IN_GPUS", "0"}}, {nccl}, "finds no GPU"},
           {{}, {"--gpu 9"}, "there is no GPU 9"},
           {{}, {"--device cpu --gpu 0"}, "the device is the CPU"},
           {{{"STAND_IN_MISSING", "libcudnn.so.9"}}, {"--device cuda"}, "libcudnn.so.9"},
           {{{"STAND_IN_ARCH", "750"}}, {"--precision bf16"}, "bf16 needs compute capability 8.0"},
           {{{"STAND_IN_ARCH", "750"}, {"STAND_IN_KERNELS", "no_image"}},
            {""},
            "no kernels for the Stand-in sm_75; build again with -DCMAKE_CUDA_ARCHITECTURES=75"},
           {{{"STAND_IN_KERNELS", "newer_ptx"}},
            {""},
            "cannot compile its PTX; build again with -DCMAKE_CUDA_ARCHITECTURES=90"},
           {{{"STAND_IN_GPUS", "1"}}, {nccl, nccl}, "share a GPU, and NCCL needs one for each"},
           {{{"STAND_IN_MISSING", "libnccl.so.2"}}, {nccl, nccl}, "rank 0 has no NCCL"},
           {{}, {"", "--device cpu"}, "rank 0 computes on a GPU, but rank 1 on the CPU"},
           {{}, {"", nccl}, "rank 0 leaves the backend open, but rank 1 asks for nccl"}}) {
    workspace.environment = machine;
    Job(workspace, flags_by_rank, train_mnist).expect_all_to_end(2, HasSubstr(message));
  }
  workspace.environment = {{"STAND_IN_MEMORY_MB", "64"}};
  Job(workspace, {"-b 20"}, train_cifar).expect_all_to_end(1, HasSubstr("a smaller batch"));
}

TEST(GpuTrainer, VirtualRanksAndAResumeKeepTheBits) {
  Workspace workspace(30, 0);
  const std::string flags =
      "--fp16 --optimizer adam --epochs 1 -b 2 --bucket-mb 0.05 --virtual-ranks 5 ";
  workspace.environment = {{"STAND_IN_GPUS", "5"}};
  const Results real = workspace.train(5, flags, train_mnist);
  workspace.environment = {{"STAND_IN_DRAIN", "oldest_first"}};
  const Results begun = workspace.train(2, flags + "--max-steps 2", train_mnist);
  EXPECT_THAT(begun.out, HasSubstr("over NCCL"));
  workspace.environment = {{"STAND_IN_GPUS", "1"}};
  const Results resumed =
      workspace.train(3, flags + "--resume " + begun.folder.string(), train_mnist);
  EXPECT_TRUE(resumed.model() == real.model());
  EXPECT_EQ(resumed.summary()["train"]["loss_scale"], real.summary()["train"]["loss_scale"]);
}

TEST(GpuTrainer, MultiprocessingStartsARankForEachGpuOfEachMachine) {
  Workspace workspace(24, 0);
  const std::string model = workspace.train(4, "--epochs 1 -b 3", train_mnist).model();
  workspace.environment = {{"STAND_IN_GPUS", "2"}};
  const std::string flags = "--multiprocessing-distributed --epochs 1 -b ";
  Job machines(workspace, {flags + "6", flags + "6"}, train_mnist);
  machines.expect_all_to_end(0, "");
  EXPECT_THAT(machines[1].out(), HasSubstr("rank 3 of 4 (local rank 1): cuda:1"));
  EXPECT_TRUE(Results{workspace / "run"}.model() == model);
  Job(workspace, {flags + "5"}, train_mnist).expect_all_to_end(2, HasSubstr("machine's 2 GPUs"));
}

/// A machine with two GPUs, on a run that does not end by itself.
class Multiprocessing : public ::testing::Test {
 protected:
  void SetUp() override {
    workspace.environment = {{"STAND_IN_GPUS", "2"}};
    job = std::make_unique<Job>(workspace, std::vector{flags + "--epochs 100000 --print-freq 1"},
                                train_mnist);
    job->wait_until_training();
    const pid_t parent = (*job)[0].pid();
    std::ifstream children(fmt::format("/proc/{0}/task/{0}/children", parent));
    for (pid_t child = 0; children >> child;) ranks.push_back(child);
    ASSERT_EQ(ranks.size(), 2);
  }

  /// A zombie has no program.
  void expect_no_rank_left() const {
    for (const pid_t rank : ranks) {
      const std::string program = fmt::format("/proc/{}/exe", rank);
      for (int i = 0; i < 500 && access(program.c_str(), F_OK) == 0; ++i) {
        std::this_thread::sleep_for(10ms);
      }
      EXPECT_NE(access(program.c_str(), F_OK), 0);
    }
  }

  const std::string flags = "--multiprocessing-distributed -b 6 ";
  Workspace workspace{24, 0};
  std::unique_ptr<Job> job;
  std::vector<pid_t> ranks;
};

TEST_F(Multiprocessing, PrintsBareLinesAndSavesOnASignal) {
  (*job)[0].signal(SIGTERM);
  job->expect_all_to_end(128 + SIGTERM, StartsWith("stopped after step"));
  EXPECT_THAT((*job)[0].out(), HasSubstr("\nepoch 1/100000  step 1/"));
  EXPECT_THAT((*job)[0].out(), ::testing::Not(HasSubstr("[rank")));
  expect_no_rank_left();
}

TEST_F(Multiprocessing, QuitsAtASecondCtrlCEvenIfARankIsStuck) {
  kill(ranks.back(), SIGSTOP);
  (*job)[0].signal(SIGINT);
  std::this_thread::sleep_for(2s);
  (*job)[0].signal(SIGINT);
  job->expect_all_to_end(128 + SIGINT, "stopped by SIGINT, with nothing saved");
  expect_no_rank_left();
}

TEST_F(Multiprocessing, FailsWithOneWhenARankIsKilled) {
  kill(ranks.back(), SIGKILL);
  job->expect_all_to_end(1, StartsWith("error: rank 1 was killed by signal 9"));
  expect_no_rank_left();
}

TEST_F(Multiprocessing, LeavesNoRankBehindWhenItIsKilled) {
  (*job)[0].signal(SIGKILL);
  expect_no_rank_left();
}

TEST(GpuTrainer, MultiprocessingMeetsAtAnyKindOfUrl) {
  Workspace workspace(24, 0);
  workspace.environment = {{"STAND_IN_GPUS", "2"}, {"MASTER_PORT", std::to_string(free_port())}};
  for (const std::string& url :
       {std::string("env://"), "file://" + (workspace / "store").string()}) {
    const Finished finished =
        run(workspace.command(
                "--multiprocessing-distributed --epochs 1 -b 6 --overwrite --dist-url " + url,
                train_mnist),
            workspace.environment);
    EXPECT_EQ(finished.status, 0) << finished.err;
    EXPECT_THAT(finished.out, HasSubstr("global batch 6 = 2 ranks x 3"));
  }
}

}  // namespace
}  // namespace lockstep::testing
