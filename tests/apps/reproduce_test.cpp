#include <chrono>
#include <functional>
#include <thread>

#include <gmock/gmock.h>

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

class Reproduce : public ::testing::Test {
 protected:
  Reproduce() { create_directory(scratch); }
  void TearDown() override { EXPECT_TRUE(fs::is_empty(scratch)); }

  Arguments command(const fs::path& folder, const Arguments& flags = {}) const {
    Arguments words = {workspace.command("", "lockstep").front(), "reproduce", folder};
    words.insert(words.end(), flags.begin(), flags.end());
    return words;
  }

  /// All that it printed, after checking the exit status.
  std::string expect(int status, const fs::path& folder, const Arguments& flags = {}) const {
    const Finished finished = run(command(folder, flags), variables);
    EXPECT_EQ(finished.status, status) << finished.out << finished.err;
    return finished.out + without_warnings_of_one_answer(finished.err);
  }

  /// A copy of the run, with another summary.
  fs::path edited(const Results& original, const std::function<void(json&)>& edit) {
    const fs::path folder = workspace / ("edited" + std::to_string(++copies));
    fs::copy(original.folder, folder);
    json summary = original.summary();
    edit(summary);
    write_file(folder / "summary.json", summary.dump());
    return folder;
  }

  /// Each file's bytes and time, and the folder's time.
  static std::map<fs::path, std::pair<std::string, int64_t>> snapshot(const fs::path& folder) {
    const auto time_of = [](const fs::path& path) {
      return static_cast<int64_t>(last_write_time(path).time_since_epoch().count());
    };
    std::map<fs::path, std::pair<std::string, int64_t>> files = {{folder, {"", time_of(folder)}}};
    for (const fs::path& path : fs::directory_iterator(folder))
      files[path] = {read_file(path), time_of(path)};
    return files;
  }

  Workspace workspace;
  fs::path scratch = workspace / "scratch";
  Environment variables = {{"TMPDIR", scratch}, {"CUDA_VISIBLE_DEVICES", ""}};
  const std::string brief = "--device cpu --epochs 2 -b 8 -p 2 ";
  int copies = 0;
};

TEST_F(Reproduce, RepeatsACompressedAndShardedRun) {
  const Results first =
      workspace.train(2, brief + "--compress powersgd --powersgd-rank 2 --shard-optimizer");
  EXPECT_THAT(expect(0, first.folder), HasSubstr("agree: the weights' SHA-256"));
}

TEST_F(Reproduce, AgreesOnAnyFewerRanksAndLeavesTheFolderAlone) {
  const Results first = workspace.train(
      3, "--device cpu --epochs 2 --global-batch-size 12 --optimizer adam --seed 7 --accumulate 2");
  const auto before = snapshot(first.folder);
  const std::string hash = first.summary()["weights_sha256"];
  EXPECT_THAT(expect(0, first.folder),
              AllOf(HasSubstr("again on 1 rank,"), Not(HasSubstr("warning")),
                    HasSubstr("/run\nthe temporary folder is now removed"),
                    HasSubstr("agree: the weights' SHA-256 is " + hash)));
  EXPECT_THAT(expect(0, first.folder, {"-n", "2"}), HasSubstr("again on 2 ranks"));
  EXPECT_THAT(expect(2, first.folder, {"-n", "4"}), HasSubstr("the run has 3 virtual ranks"));
  EXPECT_TRUE(snapshot(first.folder) == before);
}

TEST_F(Reproduce, TakesEveryWayOfStartingAndEnding) {
  write_file(workspace / "run.toml", "lr = 0.02\nnesterov = true\nlabel_smoothing = 0.1\n");
  const Results begun = workspace.train(2, brief + "--max-steps 3");
  expect(0, begun.folder);
  const Results resumed = workspace.train(1, brief + "-p 5 --resume " + begun.checkpoint());
  EXPECT_THAT(expect(0, resumed.folder),
              AllOf(Not(HasSubstr("step that differs")), Not(HasSubstr("warning"))));
  for (const std::string& flags :
       {"--config " + (workspace / "run.toml").string(), "--init-from " + begun.folder.string(),
        std::string("--epochs 9 --lr 0 --patience 1"), std::string("--max-steps 0"),
        std::string("--start-epoch 1 --no-validate --no-deterministic")}) {
    SCOPED_TRACE(flags);
    EXPECT_THAT(expect(0, workspace.train(1, brief + flags).folder), Not(HasSubstr("warning")));
  }
  const Results dummy = workspace.train(1, brief + "--dummy --max-steps 2");
  EXPECT_THAT(expect(2, dummy.folder, {"--data", workspace / "data"}),
              HasSubstr("--dummy, which reads no data"));
  remove_all(workspace / "data");
  expect(0, dummy.folder);
}

TEST_F(Reproduce, StartsAllRanksForSyncBn) {
  const Results first =
      workspace.train(2, brief + "-a resnet20 --sync-bn --max-steps 1", "train_cifar");
  EXPECT_THAT(expect(0, first.folder), HasSubstr("again on 2 ranks"));
  EXPECT_THAT(expect(2, first.folder, {"-n", "1"}), HasSubstr("give -n 2"));
  EXPECT_THAT(expect(2, edited(first, [](json& all) { all["virtual_ranks"] = 500; })),
              HasSubstr("give -n 500"));
}

TEST_F(Reproduce, FindsTheInputsOfAMovedRun) {
  const Results start = workspace.train(1, brief + "--max-steps 1");
  const Results first = workspace.train(1, brief + "--init-from " + start.checkpoint());
  create_directory_symlink(workspace / "data", workspace / "their digits");
  expect(0, edited(first, [](json& all) {
           all["config"].update({{"save_dir", "tuned"}, {"data", "./their digits/"}});
         }));

  const fs::path moved = workspace / "a/-b c";
  create_directory(moved.parent_path());
  fs::rename(first.folder, moved);
  fs::rename(workspace / "data", workspace / "sets");
  fs::rename(start.checkpoint(), workspace / "start");
  EXPECT_THAT(expect(2, moved), HasSubstr("give the path with --data"));
  EXPECT_THAT(expect(2, moved, {"--data", workspace / "sets"}),
              HasSubstr("give the path with --init-from"));
  expect(0, moved, {"--data", workspace / "sets", "--init-from", workspace / "start"});
  EXPECT_THAT(expect(2, start.folder, {"--data", workspace / "sets", "--init-from", "x"}),
              HasSubstr("started from random weights"));
}

TEST_F(Reproduce, TriesTheDefaultDataFolderForARunThatHadIt) {
  const Results first = workspace.train(1, brief);
  const fs::path theirs = edited(first, [&](json& all) {
    all["config"]["data"] = workspace / "their home/.cache/lockstep/datasets";
  });
  variables["HOME"] = workspace / "home";
  EXPECT_THAT(expect(2, theirs), HasSubstr("give the path with --data"));
  create_directories(workspace / "home/.cache/lockstep");
  fs::rename(workspace / "data", workspace / "home/.cache/lockstep/datasets");
  expect(0, theirs);
  EXPECT_THAT(expect(2, first.folder), HasSubstr("give the path with --data"));
  EXPECT_EQ(expect(2, theirs, {"--data", workspace / "none"}),
            "lockstep: --data: there is nothing at \"" + (workspace / "none").string() + "\"\n");
}

TEST_F(Reproduce, WarnsOfFalseClaimsAfterTheVerdict) {
  const Results first = workspace.train(1, brief);
  const fs::path boasting = edited(first, [](json& all) {
    all["steps"] = 1;
    all["validation"]["correct_top1"] = 51;
  });
  write_file(boasting / "model.safetensors", "other weights");
  Arguments words = command(boasting);
  words.insert(words.begin(), {"sh", "-c", R"("$@" 2>&1)", "sh"});
  const Finished finished = run(words, variables);
  EXPECT_EQ(finished.status, 0);
  const size_t verdict = finished.out.find("the bits agree");
  ASSERT_NE(verdict, std::string::npos) << finished.out;
  EXPECT_THAT(finished.out.substr(verdict),
              AllOf(HasSubstr("another result: steps was 1 and is now 24\n"),
                    HasSubstr("another result: validation.correct_top1 was 51 and is now"),
                    Not(HasSubstr("validation.loss")),
                    HasSubstr("model.safetensors does not have the hash")));
}

TEST_F(Reproduce, AdvisesAResumeOnlyWithACheckpoint) {
  const Results first = workspace.train(1, brief);
  remove(first.folder / "summary.json");
  EXPECT_THAT(expect(2, first.folder), EndsWith("has not finished; resume it first\n"));
  fs::remove(first.checkpoint());
  EXPECT_THAT(expect(2, first.folder), EndsWith("has not finished\n"));
}

TEST_F(Reproduce, NamesTheFirstStepThatDiffersAndTheData) {
  const Results first = workspace.train(1, brief + "-p 1");
  const Workspace other;
  const int sample = first.details()["sharding"]["first_samples"][0][8];  // Of the second step.
  std::string labels = read_file(other / "data/train-labels-idx1-ubyte");
  labels[8 + sample] ^= 1;
  write_file(other / "data/train-labels-idx1-ubyte", labels);
  EXPECT_THAT(expect(1, first.folder, {"--data", other / "data"}),
              AllOf(HasSubstr("the first logged step that differs is step 2, where loss was " +
                              first.lines_of("metrics.jsonl")[1]["loss"].dump()),
                    HasSubstr("may change the bits:\n  data was 96 training samples"),
                    HasSubstr("lockstep: the bits differ")));
}

TEST_F(Reproduce, SaysWhatDiffersInTheEnvironment) {
  const Results first = workspace.train(1, brief);
  EXPECT_THAT(expect(0, edited(first, [](json& all) { all["environment"]["libc"] = "musl"; })),
              AllOf(HasSubstr("changes no bit:\n  libc was musl and is now"),
                    Not(HasSubstr("may change the bits"))));
  const fs::path older = edited(first, [](json& all) {
    all["weights_sha256"] = std::string(64, '0');
    all["environment"].erase("arithmetic");
    all["environment"]["compiler"] = "cc \x1b[2J";
    all["config"].erase("no_augment");
  });
  EXPECT_THAT(expect(1, older),
              AllOf(HasSubstr("warning: the run has version 0 of the arithmetic"),
                    HasSubstr("warning: the run's model.safetensors does not have the hash"),
                    HasSubstr("no logged step differs"),
                    HasSubstr("may change the bits:\n  arithmetic was 0 and is now"),
                    HasSubstr("\n  compiler was cc \\x1b[2J and is now"),
                    Not(HasSubstr("changes no bit"))));
  write_file(older / "metrics.jsonl", R"({"kind": "step", "step": 999, "loss": 1})");
  EXPECT_THAT(expect(1, older), HasSubstr("no logged step to compare"));
}

TEST_F(Reproduce, ExplainsAStretchedSchedule) {
  const Results begun = workspace.train(1, brief + "--epochs 1");
  const Results longer = workspace.train(1, brief + "--resume " + begun.checkpoint());
  EXPECT_THAT(expect(1, longer.folder),
              AllOf(HasSubstr("differs is step 2, where lr was"),
                    HasSubstr("other possible causes:\n  --epochs grew on a resume")));
}

TEST_F(Reproduce, NeedsOnlyTheSummary) {
  const Results first = workspace.train(1, brief);
  write_file(workspace / "bare/summary.json", first.summary().dump());
  expect(0, workspace / "bare");
  write_file(first.folder / "details.json", "[");
  write_file(first.folder / "metrics.jsonl", "{}\n3\n{\"st");
  expect(0, first.folder);
}

TEST_F(Reproduce, TakesNoOrdersFromTheFolder) {
  const Results first = workspace.train(1, brief);
  const std::string mark = workspace / "mark";
  const fs::path doctored = edited(first, [&](json& all) {
    all["config"].update({{"save_dir", mark},
                          {"overwrite", true},
                          {"download", true},
                          {"resume", mark},
                          {"config", mark},
                          {"dist_url", "file://" + mark},
                          {"world_size", 2},
                          {"rank", 1}});
  });
  write_file(doctored / "details.json", json{{"command", "touch " + mark}}.dump());
  write_file(doctored / "train_mnist", "#!/bin/sh\n: > " + mark + "\n");
  permissions(doctored / "train_mnist", fs::perms::owner_all);
  variables["PATH"] = doctored;
  variables["LOCKSTEP_DATA_MIRROR"] = "file://" + (workspace / "no-mirror").string();
  EXPECT_THAT(expect(0, doctored), HasSubstr("warning: this train_mnist has no --config"));
  create_directory(workspace / "empty");
  EXPECT_THAT(expect(2, doctored, {"--data", workspace / "empty"}),
              HasSubstr((workspace / "empty").string() + "\", and reproduce downloads nothing"));
  EXPECT_TRUE(fs::is_empty(workspace / "empty"));

  for (const std::string& app : {(doctored / "train_mnist").string(), std::string("lockstep")}) {
    EXPECT_THAT(expect(2, edited(first, [&](json& all) { all["app"] = app; })),
                HasSubstr("reproduce starts only train_mnist"));
  }
  for (const char* key : {"lr", "arch", "dummy"}) {
    const auto edit = [&](json& all) { all["config"][key] = "1 --save-dir " + mark; };
    EXPECT_THAT(expect(2, edited(first, edit)),
                HasSubstr(std::string("summary.json: --") + key + ": expected"));
  }
  EXPECT_FALSE(fs::exists(mark));
}

TEST_F(Reproduce, TakesPretrainedWeightsOnlyFromTheCache) {
  const std::string flags = brief + "--dummy --no-validate --image-size 16 -b 2 --max-steps 0 ";
  const Results start = workspace.train(1, flags + "--seed 1", "train_imagenet");
  const fs::path cache = workspace / "cache";
  write_file(cache / "lockstep/models/timm/resnet18.a1_in1k/model.safetensors", start.model());
  workspace.environment = {{"XDG_CACHE_HOME", cache},
                           {"HF_HUB_CACHE", cache / "hub"},
                           {"HF_ENDPOINT", "file://" + (workspace / "no-hub").string()}};
  variables.insert(workspace.environment.begin(), workspace.environment.end());
  const Results first = workspace.train(1, flags + "--pretrained", "train_imagenet");
  expect(0, first.folder);
  remove_all(cache);
  EXPECT_THAT(expect(2, first.folder), HasSubstr("name the file with --init-from"));
  EXPECT_FALSE(exists(cache));
  expect(0, first.folder, {"--init-from", start.folder});
}

TEST_F(Reproduce, RefusesWhatItCannotRepeat) {
  const Results first = workspace.train(1, brief);
  const auto with = [&](const char* patch) {
    return edited(first, [&](json& all) { all.merge_patch(json::parse(patch)); });
  };
  write_file(workspace / "unfinished/metrics.jsonl", "");
  write_file(workspace / "cut/summary.json", "{\"app\":");
  const auto start_from_own_weights = [&](json& all) {
    all["config"]["init_from"] = first.folder / "model.safetensors";
  };
  for (const auto& [folder, message] : std::vector<std::pair<fs::path, std::string>>{
           {workspace / "none", "No such file"},
           {first.checkpoint(), "is a file"},
           {workspace / "data", "is not the folder of a run"},
           {workspace / "unfinished", "has not finished"},
           {workspace / "cut", "summary.json is damaged"},
           {with(R"({"format": 2})"), "has format 2"},
           {with(R"({"weights_sha256": null})"), "it has no weights_sha256"},
           {with(R"({"config": {"lr": [1]}})"),
            "summary.json is damaged: config: lr: expected text"},
           {with(R"({"app": []})"), "is damaged: app: expected text"},
           {with(R"({"weights_sha256": "abc"})"), "is damaged: weights_sha256: expected 64"},
           {edited(first, [](json& all) { all["weights_sha256"] = std::string(64, 'A'); }),
            "lower-case hex digits"},
           {with(R"({"environment": {"device": "cuda:0"}})"), "was trained on a GPU"},
           {with(R"({"app": "auto\nencoder"})"), R"(trained by "auto\x0aencoder")"},
           {edited(first, start_from_own_weights), "the run has replaced"},
           {workspace.train(1, "-e").folder, "holds an evaluation"}}) {
    const std::string said = expect(2, folder);
    EXPECT_THAT(said, HasSubstr(message));
    EXPECT_EQ(std::ranges::count(said, '\n'), 1) << said;
  }
  for (const fs::path& folder : {first.folder, workspace / "none"}) {
    variables["TMPDIR"] = folder;
    EXPECT_THAT(expect(2, first.folder), HasSubstr("set TMPDIR"));
  }
}

TEST_F(Reproduce, CleansUpAfterCtrlC) {
  const fs::path endless =
      edited(workspace.train(2, brief), [](json& all) { all["config"]["epochs"] = 1'000'000; });
  Subprocess process(command(endless, {"-n", "2"}), variables);
  for (int i = 0; i < 6000 && process.out().find("  step ") == std::string::npos; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_FALSE(fs::is_empty(scratch));
  process.signal(SIGINT);
  const Finished finished = process.wait();
  EXPECT_EQ(finished.status, 130);
  EXPECT_EQ(finished.last_error_line(), "lockstep: stopped by SIGINT, with nothing compared");
}

}  // namespace
}  // namespace lockstep::testing
