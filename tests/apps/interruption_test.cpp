#include <chrono>
#include <cmath>
#include <cstdlib>
#include <random>
#include <thread>

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/safetensors.h"

#include "apps/job.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

int64_t number_after(const std::string& label, const std::string& text) {
  const size_t position = text.find(label);
  return position == std::string::npos ? -1 : std::stoll(text.substr(position + label.size()));
}

bool is_saving_checkpoint(const fs::path& folder) {
  std::error_code missing;
  return std::ranges::any_of(fs::directory_iterator(folder, missing), [](const auto& entry) {
    return entry.path().filename().string().starts_with(".checkpoint");
  });
}

TEST(Interruption, ASignalToAnyRankStopsAllAtOneStepAndLosesNothing) {
  for (const auto& [signal, name] : {std::pair(SIGTERM, "SIGTERM"), {SIGINT, "SIGINT"}}) {
    Workspace workspace(2000, 10);
    const std::string flags = "--epochs 1000 -b 1 -p 5 --lr 0.001 ";
    Job job(workspace, {flags, flags, flags});
    job.wait_until_training();
    job[2].signal(signal);
    const std::string cause = job[0].wait().last_error_line();
    EXPECT_THAT(cause,
                AllOf(HasSubstr(name + std::string(" on rank 2")), HasSubstr("--resume auto")));
    job.expect_all_to_end(128 + signal, cause);

    const std::string longer =
        flags + "--max-steps " + std::to_string(number_after("step ", cause) + 7);
    const Finished resumed = run(workspace.command(longer + " --resume auto"));
    EXPECT_EQ(number_after("resuming after step ", resumed.out), number_after("step ", cause));
    EXPECT_EQ(Results{workspace / "run"}.outcome(),
              workspace.train(1, longer + " --virtual-ranks 3").outcome());
  }
}

/// LOCKSTEP_SOAK_KILLS makes it longer.
TEST(Interruption, AKillAtAnyMomentEndsOnTheSameBits) {
  const char* wished = std::getenv("LOCKSTEP_SOAK_KILLS");
  const int kills = wished == nullptr ? 4 : std::stoi(wished);
  Workspace workspace;
  const std::string flags =
      "-a resnet20 -b 2 --virtual-ranks 4 --epochs 2 -p 1 --checkpoint-every 1 --resume auto";
  const Results whole = workspace.train(4, flags, "train_cifar");
  const int steps = whole.summary()["steps"];

  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the soak must repeat.
  const auto on_some_ranks = [&] { return std::vector(random() % 4 + 1, flags); };
  std::map<int64_t, int> resumed_steps;
  int during_saves = 0;
  for (int killed = 0, attempt = 0; killed < kills; ++attempt) {
    ASSERT_LT(attempt, 10 * kills) << "the runs end before they can be killed";
    fs::remove_all(workspace / "run");
    const std::vector<std::string> ranks = on_some_ranks();
    const bool aims_at_save = killed % 2 == 1;
    const size_t victim = aims_at_save ? 0 : random() % ranks.size();
    {
      Job job(workspace, ranks, "train_cifar");
      job.wait_until_training(static_cast<int>(random() % (steps - 1)) + 1);
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % 40));
      while (aims_at_save && !is_saving_checkpoint(workspace / "run") &&
             !exists(workspace / "run/summary.json")) {
        std::this_thread::yield();
      }
      job[victim].signal(SIGKILL);
      if (job[victim].wait().status != 128 + SIGKILL) continue;
      for (size_t rank = 0; rank < ranks.size(); ++rank) job[rank].wait();
    }
    ++killed;
    during_saves += is_saving_checkpoint(workspace / "run") ? 1 : 0;

    Job job(workspace, on_some_ranks(), "train_cifar");
    job.expect_all_to_end(0, "");
    ++resumed_steps[number_after("resuming after step ", job[0].out())];
    ASSERT_EQ(Results{workspace / "run"}.outcome(), whole.outcome()) << "kill " << killed;
    EXPECT_FALSE(is_saving_checkpoint(workspace / "run"));
  }
  std::cout << kills << " kills, " << during_saves
            << " of them in the middle of a checkpoint; resumes by step: "
            << ::testing::PrintToString(resumed_steps) << '\n';
}

TEST(Interruption, AFailedSaveKeepsThePreviousCheckpoint) {
  const Workspace workspace;
  const Results results{workspace / "run"};
  ASSERT_EQ(run(workspace.command("--max-steps 1 --no-validate")).status, 0);
  const std::string previous = read_file(results.checkpoint());

  Arguments arguments = workspace.command("--resume auto --no-validate");
  arguments.insert(arguments.begin(), {"sh", "-c", R"(ulimit -f 200 && exec "$@")", "sh"});
  const Finished finished = run(arguments);
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.last_error_line(), HasSubstr("cannot write " + results.checkpoint()));
  EXPECT_TRUE(read_file(results.checkpoint()) == previous);
  EXPECT_FALSE(is_saving_checkpoint(results.folder));
}

TEST(Interruption, DivergenceStopsAllRanksAndKeepsTheLastGoodCheckpoint) {
  Workspace workspace;
  const std::string flags = "--lr 1e9 -b 8 --checkpoint-every 1 -p 1000";
  Job(workspace, {flags, flags}).expect_all_to_end(1, HasSubstr("not finite"));
  EXPECT_THAT(run(workspace.command("--lr 1e9 -b 8 --max-steps 1 --save-dir " +
                                    (workspace / "other").string()))
                  .last_error_line(),
              HasSubstr("the validation loss is not finite"));
  const Results good = workspace.train(1, "-e --resume " + Results{workspace / "run"}.checkpoint());
  EXPECT_EQ(good.summary()["validation"]["samples"], 50);
  for (const auto& [name, tensor] :
       load_safetensors(Results{workspace / "run"}.checkpoint()).tensors) {
    if (!name.starts_with("model.")) continue;
    EXPECT_TRUE(std::isfinite(max(abs(tensor)).item())) << name;
  }
}

TEST(Interruption, TheLauncherRestartsFromItsOwnJobsCheckpointOnly) {
  Workspace workspace(1000, 10);
  const std::string flags = "--epochs 1 -b 1 -p 1 --lr 0.001 --checkpoint-every 25 --overwrite";
  const nlohmann::json expected = workspace.train(2, flags).outcome();
  ASSERT_EQ(run(workspace.command("--epochs 1 --seed 1")).status, 0);

  // The first attempt dies before it has touched the earlier run, and the second once it has saved.
  const std::string script = R"sh(
    if [ "$RANK $LOCKSTEP_RESTART" = "1 0" ]; then kill -KILL $$; fi
    if [ "$RANK $LOCKSTEP_RESTART" = "1 1" ]; then
      (until grep -qs '"step":30,' "$4/metrics.jsonl"; do sleep 0.01; done; kill -KILL $$) &
    fi
    exec "$@")sh";
  Arguments arguments = workspace.command(flags);
  arguments.insert(arguments.begin(), {workspace.command("", "lockstep").front(), "launch", "-n",
                                       "2", "--max-restarts", "2", "--", "sh", "-c", script, "sh"});
  const Finished finished = run(arguments);
  ASSERT_EQ(finished.status, 0) << finished.err;
  EXPECT_THAT(finished.out,
              AllOf(HasSubstr("so this is a new run"), HasSubstr("resuming after step")));
  EXPECT_EQ(Results{workspace / "run"}.outcome(), expected);
}

}  // namespace
}  // namespace lockstep::testing
