#include <gmock/gmock.h>

#include "train/toy_task.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

void add_flags(train::Task& task, int /*rank*/, std::atomic<int>& /*interrupt*/) {
  task.flags = {{"hidden_size,w", 8, "Width", {1, 64}},
                {"noise", 0.5, "Noise"},
                {"bias", true, "With a bias"},
                {"kind", "plain", "Kind", {.choices = {"plain", "gated"}}},
                {"limit", std::optional<int64_t>(), "Limit"},
                {"cache", "", "Cache", {}, train::local_flag}};
}

train::Task task_with_flags() {
  train::Task task = toy_task();
  std::atomic<int> unused = 0;
  add_flags(task, 0, unused);
  return task;
}

TEST(OwnFlags, ComeFromTheCommandLineThenTheFileThenTheRow) {
  const TempFolder folder;
  write_file(folder / "c.toml", "hidden_size = 3\nnoise = -2\n");
  const train::Options options =
      options_from(task_with_flags(), "-w 5 --bias=false --config " + (folder / "c.toml").string());
  EXPECT_EQ(options.get<int>("hidden-size"), 5);
  EXPECT_EQ(options.get<double>("noise"), -2);
  EXPECT_FALSE(options.get<bool>("bias"));
  EXPECT_EQ(options.get<std::string>("kind"), "plain");
  EXPECT_EQ(options.get<std::string>("cache"), "");
  EXPECT_FALSE(options.is_set("limit"));
  EXPECT_THAT([&] { options.get<int>("depth"); },
              ThrowsMessage<Error>(HasSubstr("no flag --depth")));
  EXPECT_THAT([&] { options.get<int>("noise"); }, ThrowsMessage<Error>(HasSubstr("--noise is -2")));
}

TEST(OwnFlags, BadValuesAreRefusedByName) {
  for (const auto& [flags, cause] : std::map<std::string, std::string>{
           {"-w 65", "--hidden-size: expected a whole number from 1 to 64, but got \"65\""},
           {"--noise inf", "--noise: expected a number, but got \"inf\""},
           {"--kind other", "--kind: expected one of plain, gated, but got \"other\""}}) {
    const auto parse = [text = flags] { options_from(task_with_flags(), text); };
    EXPECT_THAT(parse, ThrowsMessage<InputError>(cause));
  }
}

TEST(OwnFlags, TheirRulesHoldBetweenRanksAndOnResume) {
  const TempFolder folder;
  const FinishedRun first =
      run_toy(folder / "a", 1, "--max-steps 1 -w 4 --bias=false --cache x", add_flags);
  EXPECT_EQ(first.json("summary.json")["config"]["hidden_size"], 4);
  EXPECT_EQ(first.json("details.json")["command"],
            "toy --hidden-size 4 --bias=false --max-steps 1");
  EXPECT_THAT(run_toy(folder / "a", 1, "--resume auto --bias=false", add_flags).error,
              ::testing::EndsWith(": --hidden-size was 4, but is now 8"));
  EXPECT_EQ(run_toy(folder / "a", 1, "--resume auto --bias=false -w 4", add_flags).error, "");
  EXPECT_THAT(run_toy(folder / "c", 1, "-e --resume " + (folder / "a").string(), add_flags).out,
              HasSubstr("note: --hidden-size was 4 in training, but is now 8"));

  const auto differing = [](train::Task& task, int rank, auto& interrupt) {
    add_flags(task, rank, interrupt);
    task.defaults.extra = {{"cache", std::to_string(rank)}, {"noise", rank * 1.0}};
  };
  EXPECT_EQ(run_toy(folder / "b", 2, "", differing).error,
            "the ranks differ in --noise: it is 0 on rank 0, but 1 on rank 1");
}

TEST(Defaults, YieldToTheFlagsThatTheyCannotGoWith) {
  train::Task task = toy_task();
  task.defaults.global_batch_size = 12;
  task.defaults.patience = 3;
  task.defaults.virtual_ranks = 4;
  EXPECT_EQ(options_from(task, "--optimizer adamw").lr, 0.05);
  const train::Options options =
      options_from(task, "--optimizer sgd -b 2 --no-validate --no-deterministic");
  EXPECT_EQ(options.lr, 1e-3);
  EXPECT_EQ(options.momentum, 0.9);
  EXPECT_FALSE(options.global_batch_size || options.patience || options.virtual_ranks);
}

TEST(Defaults, AreCheckedLikeFlags) {
  train::Task task = toy_task();
  task.defaults.optimizer = "lion";
  EXPECT_THAT(
      [&] { options_from(task, ""); },
      ThrowsMessage<InputError>(HasSubstr("--optimizer: expected one of sgd, adam, adamw")));
}

TEST(CommandToRepeat, IsNotRefusedAfterAResumeWithoutDeterminism) {
  const TempFolder folder;
  run_toy(folder / "a", 2, "--no-deterministic --max-steps 1");
  const FinishedRun run = run_toy(folder / "a", 1, "--no-deterministic --resume auto");
  EXPECT_EQ(run.json("details.json")["command"], "lockstep launch -n 2 -- toy --no-deterministic");
}

}  // namespace
}  // namespace lockstep::testing
