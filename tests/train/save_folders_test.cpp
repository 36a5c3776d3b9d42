#include <fstream>
#include <map>

#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/nn/layers.h"

#include "dist/ranks.h"
#include "train/toy_task.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class SaveFolders : public ::testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  /// A rank for each name, with four virtual ranks, and so four steps in each of three epochs.
  FinishedRun train_in(const std::vector<std::string>& names, const std::string& flags,
                       const TaskChange& change = {}) const {
    return run_toy(root / names[0], static_cast<int>(names.size()), "--virtual-ranks 4 " + flags,
                   [&](train::Task& task, int rank, std::atomic<int>& interrupt) {
                     task.configure = [own = names[rank], this](train::Options& options) {
                       options.save_dir = own.empty() ? "" : root / own;
                     };
                     if (change) change(task, rank, interrupt);
                   });
  }

  /// Without the report, which has the folder's name.
  Files files_in(const std::string& name) const {
    Files files;
    for (const auto& file : fs::directory_iterator(root / name))
      files[file.path().filename()] = file.is_directory() ? "" : read_file(file);
    files.erase("report.html");
    return files;
  }

  /// The weights, and the log without its timings.
  nlohmann::json outcome_in(const std::string& name) const {
    const std::hash<std::string> hash;
    nlohmann::json outcome = {hash(read_file(root / name / "model.safetensors")),
                              hash(read_file(root / name / "best.safetensors"))};
    std::ifstream metrics(root / name / "metrics.jsonl");
    for (std::string line; std::getline(metrics, line);) {
      outcome.push_back(nlohmann::json::parse(line));
      outcome.back().erase("images_per_second");
      outcome.back().erase("seconds");
    }
    return outcome;
  }

  void expect_unbroken_run_in(const std::vector<std::string>& names) const {
    ASSERT_EQ(train_in({"unbroken"}, "--overwrite").error, "");
    for (const std::string& name : names)
      EXPECT_EQ(outcome_in(name), outcome_in("unbroken")) << name;
  }

  fs::path checkpoint_in(const std::string& name) const {
    return root / name / "checkpoint.safetensors";
  }

  const TempFolder root;
};

/// Keeps something else on each rank, and saves weights that only rank 0 has.
class RankState final : public train::Callback {
 public:
  void on_start(train::Context& run) override {
    rank_ = run.group().rank();
    run.on_rank_zero([&] { create_directory(fs::path(run.options().save_dir) / "own"); });
  }
  void on_save(train::CallbackState& state) override {
    state.values["rank"] = rank_;
    state.tensors["rank"] = Tensor::full({2}, rank_);
  }
  void on_end(train::Context& run, const train::Result& /*result*/) override {
    Tensor weight = run.model().parameters().front().value();
    const Tensor before = weight + 0;
    if (rank_ == 0) weight *= 2;
    run.save_weights("own/doubled.safetensors");
    weight.copy_from(before);
  }

 private:
  int64_t rank_ = 0;
};

TEST_F(SaveFolders, EachHasOneWriterAndTheWholeRunWhateverItsNames) {
  create_directories(root / "b");
  create_directory_symlink(root / "b", root / "link");
  const FinishedRun run = train_in({"a", "link", "b", "b/../a"}, "--tensorboard --trace",
                                   [](train::Task& task, int, std::atomic<int>&) {
                                     task.callbacks.emplace_back(std::make_shared<RankState>());
                                   });
  ASSERT_EQ(run.error, "");
  EXPECT_EQ(run.err, "");
  EXPECT_EQ(files_in("a").size(), 9U);
  EXPECT_TRUE(files_in("a") == files_in("b"));
  EXPECT_TRUE(exists(root / "b/report.html"));
  EXPECT_TRUE(read_file(root / "b/own/doubled.safetensors") ==
              run.bytes("own/doubled.safetensors"));
  expect_unbroken_run_in({"b"});
}

/// Counts the bytes of the broadcasts.
class CountedBroadcasts final : public dist::ProcessGroup {
 public:
  explicit CountedBroadcasts(dist::ProcessGroup& group)
      : ProcessGroup(group.membership()), group_(group) {}

  dist::Work start(const dist::Operation& operation) override {
    if (operation.kind == dist::Operation::Kind::broadcast) bytes += operation.tensor.nbytes();
    return group_.start(operation);
  }

  size_t bytes = 0;

 private:
  dist::ProcessGroup& group_;
};

TEST_F(SaveFolders, GetNothingSentThatTheirRanksHave) {
  constexpr size_t weight_bytes = size_t{6} * 8192 * sizeof(float);
  train::Task task = toy_task();
  task.model = [](Rng& rng) {
    nn::Sequential model;
    model.append("hidden", nn::Linear({.in = 4, .out = 8192}, rng));
    model.append("head", nn::Linear({.in = 8192, .out = 1}, rng));
    return model;
  };
  for (const std::string flags : {"--max-steps 1", "--max-steps 2 --resume auto"}) {
    on_ranks(2, [&](dist::ProcessGroup& group) {
      CountedBroadcasts counted(group);
      const fs::path folder = root / std::to_string(group.rank());
      train::Trainer(task, options_from(task, flags + " --save-dir " + folder.string()), counted)
          .run();
      // DDP starts by sending the weights once.
      EXPECT_LT(counted.bytes, weight_bytes + weight_bytes / 4);
    });
    EXPECT_GT(file_size(checkpoint_in("1")), 3 * weight_bytes);
    EXPECT_TRUE(files_in("0") == files_in("1"));
  }
}

TEST_F(SaveFolders, TheNewestCheckpointWinsAndItsLogsFollowIt) {
  const std::string flags = "--resume auto --tensorboard ";
  train_in({"stale", "b"}, flags + "--max-steps 4");
  train_in({"b"}, flags + "--max-steps 8");
  const FinishedRun run = train_in({"fresh", "stale", "b", "b"}, flags);
  ASSERT_EQ(run.error, "");
  EXPECT_THAT(run.out, HasSubstr("resuming after step 8, from " + checkpoint_in("b").string() +
                                 " on rank 2"));
  EXPECT_EQ(files_in("fresh").size(), 9U);  // TensorBoard has a file from each attempt.
  EXPECT_TRUE(files_in("fresh") == files_in("b"));
  EXPECT_TRUE(files_in("stale") == files_in("b"));
  expect_unbroken_run_in({"fresh"});
}

TEST_F(SaveFolders, ThatMissedTheEndOfTheRunAreCompleted) {
  train_in({"a", "b"}, "--max-steps 4");
  train_in({"b"}, "--resume auto");
  EXPECT_EQ(train_in({"a", "b", "c"}, "--resume auto").result.steps, 12);
  expect_unbroken_run_in({"a", "b", "c"});
}

TEST_F(SaveFolders, OfAMachineThatHadToStartAgainAreOfTheSameRun) {
  train_in({"a"}, "--resume auto --max-steps 8");
  train_in({"b", "c"}, "--resume auto --max-steps 4");
  EXPECT_THAT(train_in({"b", "a"}, "--resume auto").out, HasSubstr("resuming after step 8"));
  expect_unbroken_run_in({"a", "b"});
}

TEST_F(SaveFolders, PassOverADamagedCheckpointAndKeepIt) {
  for (const bool is_cut : {true, false}) {
    train_in({"a", "b"}, "--overwrite --max-steps 4");
    train_in({"a"}, "--resume auto --max-steps 8");
    std::string damaged = read_file(checkpoint_in("a"));
    damaged.back() ^= 1;
    if (is_cut) damaged.resize(damaged.size() / 2);
    write_file(checkpoint_in("a"), damaged);

    const Files before = files_in("a");
    EXPECT_THAT(train_in({"none", "a"}, "--resume auto").error,
                AllOf(HasSubstr("rank 1: cannot resume from"), HasSubstr(checkpoint_in("a"))));
    EXPECT_TRUE(files_in("a") == before);
    EXPECT_FALSE(exists(root / "none"));

    const FinishedRun run = train_in({"a", "b"}, "--resume auto");
    EXPECT_THAT(run.err, AllOf(HasSubstr("warning: passing over"), HasSubstr(checkpoint_in("a"))));
    EXPECT_THAT(run.out, HasSubstr("resuming after step 4"));
    Files kept = before;
    kept.erase("damaged");
    EXPECT_TRUE(files_in(is_cut ? "a/damaged" : "a/damaged-2") == kept);
    expect_unbroken_run_in({"a", "b"});
  }
}

TEST_F(SaveFolders, OfDifferentRunsAreNamedAndLeftAlone) {
  train_in({"a"}, "--max-steps 2");
  const std::string from_weights = "--init-from " + (root / "a").string();
  for (const std::string& other : {std::string("--seed 1"), {"--epochs 4"}, from_weights}) {
    train_in({"b"}, "--overwrite --max-steps 1 " + other);
    const std::vector<Files> before = {files_in("a"), files_in("b")};
    EXPECT_THAT(train_in({"new", "a", "b"}, "--resume auto --overwrite").error,
                AllOf(HasSubstr("different runs"), HasSubstr(checkpoint_in("a")),
                      HasSubstr(checkpoint_in("b")), HasSubstr("step 1) on rank 2")));
    EXPECT_TRUE(before == (std::vector{files_in("a"), files_in("b")}));
    EXPECT_FALSE(exists(root / "new"));
  }
}

TEST_F(SaveFolders, AllNeedOverwriteBeforeAnyChanges) {
  train_in({"b"}, "--max-steps 1 --seed 1");
  write_file(root / "a/metrics.jsonl", "of a run that saved nothing");
  const std::vector<Files> before = {files_in("a"), files_in("b")};
  EXPECT_THAT(train_in({"a", "b"}, "").error, AllOf(HasSubstr("rank 1"), HasSubstr("--overwrite")));
  EXPECT_TRUE(before == (std::vector{files_in("a"), files_in("b")}));
  EXPECT_EQ(train_in({"a", "b"}, "--overwrite").error, "");
  expect_unbroken_run_in({"a", "b"});
}

TEST_F(SaveFolders, ANamedCheckpointReplacesOnlyCopiesThatAreBehindIt) {
  train_in({"a", "b"}, "--max-steps 4");
  train_in({"a"}, "--resume auto --max-steps 8");
  EXPECT_THAT(train_in({"b", "a"}, "--resume " + checkpoint_in("b").string()).error,
              AllOf(HasSubstr("--overwrite"), HasSubstr("--resume auto")));
  EXPECT_EQ(train_in({"a", "b", "c"}, "--resume " + checkpoint_in("a").string()).error, "");
  expect_unbroken_run_in({"a", "b", "c"});
}

TEST_F(SaveFolders, AnEvaluationTakesTheNewestAndReplacesNoCheckpoint) {
  train_in({"a", "b"}, "--max-steps 4");
  const FinishedRun trained = train_in({"b"}, "--resume auto");
  const nlohmann::json expected = trained.json("summary.json")["weights_sha256"];
  const std::string stale = read_file(checkpoint_in("a"));
  EXPECT_THAT(train_in({"a", "b"}, "-e --resume auto").error, HasSubstr("--overwrite"));
  const FinishedRun scored = train_in({"a", "b"}, "-e --resume auto --overwrite");
  EXPECT_EQ(scored.json("summary.json")["weights_sha256"], expected);
  EXPECT_EQ(trained.bytes("predictions.jsonl"), scored.bytes("predictions.jsonl"));
  EXPECT_TRUE(read_file(checkpoint_in("a")) == stale);
}

TEST_F(SaveFolders, AreNeededOnRankZeroAlone) {
  write_file(root / "file", "");
  const FinishedRun run = train_in({"a", "", "file/b"}, "--max-steps 1");
  EXPECT_EQ(run.error, "");
  EXPECT_THAT(run.err, AllOf(HasSubstr("warning: there will be no copy of the run on rank 2"),
                             Not(HasSubstr("rank 1"))));
  EXPECT_THAT(train_in({"file/b", "a"}, "--overwrite").error,
              HasSubstr("cannot create the folder"));
  EXPECT_THAT(run.bytes("checkpoint.safetensors"), Not(IsEmpty()));
}

}  // namespace
}  // namespace lockstep::testing
