#include <csignal>
#include <limits>

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"

#include "train/toy_task.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using train::Context;

struct Recorder : train::Callback {
  void on_setup(Context& run) override {
    events.emplace_back(std::filesystem::exists(run.options().save_dir) ? "late setup" : "setup");
  }
  void on_start(Context& /*run*/) override { events.emplace_back("start"); }
  void on_epoch_start(Context& /*run*/) override { events.emplace_back("epoch"); }
  void on_step_start(Context& /*run*/) override { events.emplace_back("("); }
  void on_log(Context& /*run*/, const train::Log& log) override {
    events.push_back("log " + std::to_string(log.step));
  }
  void on_step_end(Context& /*run*/) override { events.emplace_back(")"); }
  void on_steps_end(Context& /*run*/) override { events.emplace_back("steps"); }
  void on_validation_end(Context& /*run*/, const train::Scores& scores) override {
    events.push_back("scored " + std::to_string(scores.samples));
  }
  void on_epoch_end(Context& run, const train::Log& /*log*/,
                    const std::optional<train::Scores>& /*scores*/) override {
    events.push_back("done " + std::to_string(run.epochs_done()));
  }
  void on_save(train::CallbackState& /*state*/) override { events.emplace_back("save"); }
  void on_end(Context& /*run*/, const train::Result& /*result*/) override {
    events.emplace_back("end");
  }

  std::vector<std::string> events;
};

TEST(Callback, HearsOfTheRunInOrderOnEveryRank) {
  const TempFolder folder;
  const auto recorder = std::make_shared<Recorder>();
  run_toy(folder / "a", 2, "--epochs 1 -b 20", [&](train::Task& task, int rank, auto&) {
    task.callbacks = {rank == 1 ? recorder : std::make_shared<Recorder>()};
  });
  EXPECT_THAT(recorder->events, ElementsAre("setup", "start", "epoch", "(", ")", "(", "log 2", ")",
                                            "steps", "scored 23", "done 1", "save", "end"));
}

/// Its names are ones that the trainer's own callbacks use too.
class WeightSum : public train::Callback {
 public:
  void on_step_end(Context& run) override {
    sum_ = sum_ + run.model().parameters()[0].value();
    ++steps_;
  }
  void on_save(train::CallbackState& state) override {
    state.tensors["sum"] = sum_;
    state.values = {{"best_epoch", steps_}, {"step", -std::numeric_limits<double>::infinity()}};
  }
  void on_load(const train::CallbackState& state) override {
    sum_ = state.tensors.at("sum");
    steps_ = state.get<int64_t>("best_epoch");
    EXPECT_EQ(state.get<double>("step"), -std::numeric_limits<double>::infinity());
    EXPECT_EQ(state.values.size(), 2);
  }
  void on_end(Context& run, const train::Result& /*result*/) override {
    run.add_detail("sum", nlohmann::json({steps_, sum_.to_vector()}).dump());
  }

 private:
  Tensor sum_ = Tensor::zeros({8, 4});
  int64_t steps_ = 0;
};

class InterruptAtEpochTwo : public train::Callback {
 public:
  explicit InterruptAtEpochTwo(std::atomic<int>& interrupt) : interrupt_(&interrupt) {}
  void on_epoch_start(Context& run) override {
    if (run.epochs_done() == 1) *interrupt_ = SIGTERM;
  }

 private:
  std::atomic<int>* interrupt_;
};

TEST(Callback, KeepsItsStateAcrossAnInterrupt) {
  const TempFolder folder;
  const std::string flags = "--virtual-ranks 3 --resume auto";
  const auto summing = [](train::Task& task, int, auto&) { task.callbacks = {WeightSum()}; };
  const FinishedRun whole = run_toy(folder / "a", 1, flags, summing);
  const FinishedRun stopped =
      run_toy(folder / "b", 3, flags, [](train::Task& task, int rank, auto& interrupt) {
        task.callbacks = {WeightSum()};
        if (rank == 2) task.callbacks.emplace_back(InterruptAtEpochTwo(interrupt));
      });
  EXPECT_THAT(stopped.result.interrupt, ::testing::Optional(::testing::FieldsAre(SIGTERM, 2)));
  EXPECT_EQ(stopped.result.steps, 5);
  EXPECT_FALSE(std::filesystem::exists(folder / "b/summary.json"));

  const FinishedRun resumed = run_toy(folder / "b", 2, flags, summing);
  EXPECT_EQ(whole.json("details.json")["sum"][0], 15);
  EXPECT_EQ(resumed.json("details.json")["sum"], whole.json("details.json")["sum"]);
  EXPECT_EQ(resumed.bytes("model.safetensors"), whole.bytes("model.safetensors"));
}

TEST(Callback, TwoMayNotSaveTheSameName) {
  const TempFolder folder;
  const auto twice = [](train::Task& task, int, auto&) {
    task.callbacks = {WeightSum(), WeightSum()};
  };
  EXPECT_THAT(run_toy(folder / "a", 1, "", twice).error, HasSubstr("two callbacks save"));
}

class StopAtLowLoss : public train::Callback {
 public:
  void on_validation_end(train::Context& /*run*/, const train::Scores& scores) override {
    loss_ = scores.means.at("loss");
  }
  bool should_stop(train::Context& /*run*/) override { return loss_ < 1; }
  void on_save(train::CallbackState& state) override { state.values["loss"] = loss_; }
  void on_load(const train::CallbackState& state) override { loss_ = state.get("loss", loss_); }

 private:
  double loss_ = 1;
};

TEST(Callback, OnOneRankItStopsAllAndKeepsThemStopped) {
  const TempFolder folder;
  const auto stopping = [](train::Task& task, int rank, auto&) {
    if (rank == 0) task.callbacks = {StopAtLowLoss()};
  };
  const train::Result first = run_toy(folder / "a", 2, "--epochs 9", stopping).result;
  EXPECT_LT(first.validation.value_or(train::Scores()).means.at("loss"), 1);
  EXPECT_LT(first.steps, 9 * 7);
  EXPECT_EQ(run_toy(folder / "a", 2, "--epochs 9 --resume auto", stopping).result.steps,
            first.steps);
}

TEST(Callback, IsNotAskedToStopInTheMiddleOfAnEpoch) {
  const TempFolder folder;
  const auto stopping = [](train::Task& task, int, auto&) { task.callbacks = {StopAtLowLoss()}; };
  ASSERT_LT(run_toy(folder / "a", 1, "--max-steps 11", stopping)
                .json("summary.json")["validation"]["loss"],
            1);
  EXPECT_EQ(run_toy(folder / "a", 1, "--resume auto", stopping).result.steps, 13);
}

struct SaveAtStepFiveAndFail : train::Callback {
  void on_step_end(Context& run) override {
    if (run.steps_done() == 5) run.save_checkpoint();
    if (run.steps_done() == 7) run.add_detail("config", "1");
  }
};

TEST(Callback, ItsCheckpointWaitsForTheCallbacksAfterIt) {
  const TempFolder folder;
  const auto summing = [](train::Task& task, int, auto&) { task.callbacks = {WeightSum()}; };
  const FinishedRun failed = run_toy(folder / "a", 2, "", [](train::Task& task, int, auto&) {
    task.callbacks = {SaveAtStepFiveAndFail(), WeightSum()};
  });
  EXPECT_EQ(failed.error, "add_detail: the key \"config\" is taken");
  const FinishedRun resumed = run_toy(folder / "a", 2, "--resume auto", summing);
  EXPECT_THAT(resumed.out, HasSubstr("resuming after step 5"));
  EXPECT_EQ(resumed.json("details.json")["sum"],
            run_toy(folder / "b", 2, "", summing).json("details.json")["sum"]);
}

/// Averages as usual, and counts the steps.
class CountingHook : public dist::CommHook {
 public:
  dist::Work run(const dist::GradBucket& bucket) override {
    if (bucket.is_last()) ++steps;
    return average_.run(bucket);
  }
  StateDict state_dict() const override { return {{"steps", Tensor::from<int64_t>({steps})}}; }
  void load_state_dict(const StateDict& state) override {
    steps = state.at("steps").item<int64_t>();
  }

  int64_t steps = 0;

 private:
  dist::AllReduceHook average_;
};

TEST(TaskCommHook, ItsStateIsInTheCheckpoint) {
  const TempFolder folder;
  std::shared_ptr<CountingHook> hook;
  const auto hooked = [&](train::Task& task, int, auto&) {
    task.comm_hook = hook = std::make_shared<CountingHook>();
  };
  run_toy(folder / "a", 1, "--max-steps 5", hooked);
  run_toy(folder / "a", 1, "--max-steps 8 --resume auto", hooked);
  EXPECT_EQ(hook->steps, 8);
}

}  // namespace
}  // namespace lockstep::testing
