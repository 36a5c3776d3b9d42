#include <deque>

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "apps/job.h"
#include "cluster/helpers.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(HungFile, EndsTheRunWithItsName) {
  struct Case {
    const char* app;
    const char* call;
    const char* path;
    const char* named;
  };
  const std::vector<Case> cases = {
      {"train_mnist", "read", "t10k-images", "/t10k-images-idx3-ubyte;"},
      {"train_mnist", "write", "/metrics.jsonl", "/metrics.jsonl;"},
      {"train_mnist", "fsync", ".checkpoint", "/checkpoint.safetensors;"},
      {"train_imagenet", "readdir", "train/b", "train/b;"},
      {"train_imagenet", "read", "train/b/1.ppm", "train/b/1.ppm;"}};
  std::deque<Workspace> workspaces;
  std::deque<Subprocess> runs;
  for (const Case& one : cases) {
    const Workspace& workspace = workspaces.emplace_back(8, 8);
    for (const char* file : {"a/0.ppm", "a/1.ppm", "b/0.ppm", "b/1.ppm"})
      write_file(workspace / "data/train" / file, "P6 1 1 255\nrgb");
    const std::string flags = one.app == cases[0].app ? "" : " --no-validate --image-size 16";
    runs.emplace_back(workspace.command("--dist-timeout 3 --epochs 1" + flags, one.app),
                      on_bad_machine({{"HANG_CALL", one.call}, {"HANG_PATH", one.path}}));
  }
  for (size_t i = 0; i < cases.size(); ++i) {
    const Finished finished = runs[i].wait();
    EXPECT_EQ(finished.status, 1);
    EXPECT_THAT(finished.err, HasSubstr("warning: stuck "));
    EXPECT_THAT(finished.last_error_line(),
                AllOf(HasSubstr("timed out after 3 s"), HasSubstr(cases[i].named)));
  }
}

TEST(HungFile, IsNamedAlsoIfTheUsersOwnCodeReadsIt) {
  if (!fs::exists("/proc/self/syscall")) GTEST_SKIP() << "this kernel does not tell";
  const Workspace workspace(1, 1);
  const std::string pipe = workspace / "silent";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (const auto& [flags, named] :
       {std::pair("--data-file ", "2 s opening " + pipe),
        {"--sample-file ", "2 s reading sample 5 (opening " + pipe + ")"}}) {
    const Finished finished =
        run(workspace.command("--dist-timeout 2 " + std::string(flags) + pipe, own_task));
    EXPECT_EQ(finished.status, 1);
    EXPECT_THAT(finished.last_error_line(), HasSubstr(named));
  }
}

TEST(HungFile, IsNamedByTheOtherRanks) {
  Workspace workspace(1, 1);
  workspace.environment = on_bad_machine({{"HANG_CALL", "fsync"}, {"HANG_PATH", ".checkpoint"}});
  Job job(workspace, {"--dist-timeout 60", "--dist-timeout 3"}, own_task);
  job.expect_all_to_end(
      1, AllOf(HasSubstr("rank 0 (stuck writing "), HasSubstr("/checkpoint.safetensors)")));
}

TEST(HungFile, IsNotASampleThatComputesNorALongStep) {
  Workspace(1, 1).train(1, "--dist-timeout 4 -j 2 --sample-seconds 5 --long-step 5", own_task);
}

TEST(HungFile, OfTheLogCostsNeitherTheRunNorItsEnd) {
  const Workspace workspace(1, 1);
  const Finished finished =
      run(in_shell(R"(exec "$@" >')" + (workspace / "job.log").string() + "'",
                   workspace.command("--dist-timeout 3", own_task)),
          on_bad_machine({{"HANG_CALL", "fflush"}, {"HANG_PATH", "job.log"}}));
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.err, HasSubstr("the log is cut short"));
  EXPECT_TRUE(fs::exists(workspace / "run/summary.json"));
}

/// An old run is suspended, its folder is taken away by `remove`, and a new one takes the name.
Finished replace_folder(const Workspace& workspace, const std::function<void()>& remove) {
  const Results newer{workspace / "run"};
  Subprocess old(workspace.command("--epochs 1000000 --tensorboard --seed 1", own_task));
  EXPECT_TRUE(appears(newer.checkpoint()));
  old.signal(SIGSTOP);
  waitpid(old.pid(), nullptr, WUNTRACED);
  remove();
  EXPECT_EQ(run(workspace.command("--seed 2", own_task)).status, 0);
  const auto contents = [&] {
    std::map<fs::path, std::string> files;
    for (const auto& file : fs::directory_iterator(newer.folder)) files[file] = read_file(file);
    return files;
  };
  const auto before = contents();
  old.signal(SIGTERM);
  old.signal(SIGCONT);
  Finished finished = old.wait();
  EXPECT_TRUE(contents() == before);
  return finished;
}

TEST(RunFolder, ThatIsDeletedEndsTheRunAndSparesTheNext) {
  const Workspace workspace(1, 1);
  const Finished old = replace_folder(workspace, [&] { fs::remove_all(workspace / "run"); });
  EXPECT_EQ(old.status, 1);
  EXPECT_THAT(old.last_error_line(), HasSubstr("has been deleted"));
}

TEST(RunFolder, ThatIsMovedIsFollowed) {
  const Workspace workspace(1, 1);
  const Finished old =
      replace_folder(workspace, [&] { fs::rename(workspace / "run", workspace / "moved"); });
  EXPECT_EQ(old.status, 128 + SIGTERM);
  EXPECT_THAT(old.last_error_line(), HasSubstr("/moved --resume auto"));
  EXPECT_TRUE(fs::exists(workspace / "moved/report.html"));
}

}  // namespace
}  // namespace lockstep::testing
