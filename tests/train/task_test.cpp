#include <cmath>
#include <sstream>

#include <gmock/gmock.h>

#include "lockstep/autograd/ops.h"
#include "lockstep/data/picture_file.h"

#include "train/toy_task.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using Kind = train::Metric::Kind;

TaskChange with(const std::function<void(train::Task&)>& change) {
  return [change](train::Task& task, int, std::atomic<int>&) { change(task); };
}

TEST(Task, LearnsFromSeveralInputsAndGetsEveryFileWithALossAlone) {
  const TempFolder folder;
  const FinishedRun run = run_toy(folder / "a", 2, "--trace --tensorboard --explain");
  ASSERT_EQ(run.error, "");
  const nlohmann::json validation = run.json("summary.json")["validation"];
  EXPECT_EQ(validation.size(), 2);
  EXPECT_EQ(validation["samples"], 23);
  EXPECT_LT(validation["loss"], 0.5);
  for (const char* file : {"model.safetensors", "best.safetensors", "checkpoint.safetensors",
                           "metrics.jsonl", "trace.json"})
    EXPECT_GT(run.bytes(file).size(), 100) << file;
  EXPECT_THAT(run.bytes("report.html"), AllOf(HasSubstr("Validation loss"), Not(HasSubstr("op-1")),
                                              HasSubstr("Samples per second")));
  EXPECT_THAT(run.out, AllOf(HasSubstr("toy with 49 numbers in 4 parameter tensors"),
                             HasSubstr(" samples/s"),
                             ContainsRegex("epoch 3/3  validation  loss [0-9.]+\n")));
}

TEST(Task, HasTheSameBitsOnAnyWorldSizeAndAcrossAResume) {
  const TempFolder folder;
  const std::string flags = "--virtual-ranks 3 --accumulate 2 --resume auto ";
  const FinishedRun whole = run_toy(folder / "a", 1, flags);
  run_toy(folder / "b", 3, flags + "--max-steps 4");
  const FinishedRun resumed = run_toy(folder / "b", 2, flags);
  ASSERT_EQ(resumed.error, "");
  EXPECT_THAT(resumed.out, HasSubstr("resuming after step 4"));
  EXPECT_EQ(resumed.bytes("model.safetensors"), whole.bytes("model.safetensors"));
  EXPECT_EQ(resumed.json("summary.json")["validation"], whole.json("summary.json")["validation"]);
  EXPECT_EQ(resumed.json("summary.json")["train"]["loss"],
            whole.json("summary.json")["train"]["loss"]);
}

TEST(Trainer, RunsWithoutACommandLineAndItsWeightsLoad) {
  const TempFolder temporary;
  const std::string folder = temporary / "a";
  const train::Task task = toy_task();
  train::Options options = task.defaults;
  options.save_dir = folder;
  const auto group = train::init_process_group(options);
  const train::Result result = train::Trainer(task, options, *group).run();
  EXPECT_EQ(result.steps, 39);

  train::Trainer untrained(task, options, *group);
  const Tensor weight = untrained.model().state_dict().at("head.weight");
  const std::vector<float> before = weight.to_vector();
  train::load_weights(untrained.model(), train::read_weights(folder));
  EXPECT_NE(weight.to_vector(), before);
  EXPECT_THROW(untrained.run(), InputError) << "the folder is taken";
}

void add_metrics(train::Task& task) {
  task.metrics = {{"y"}, {"positive", Kind::accuracy, "y > 0"}, {"token", Kind::detail}};
  task.evaluate = [](nn::Module&, const data::Batch& batch) {
    return StateDict{{"y", batch.at("y")},
                     {"positive", greater(batch.at("y"), 0)},
                     {"token", batch.at("token").squeeze(1)}};
  };
}

TEST(Task, ItsMetricsCountEachSampleOnce) {
  train::Setup setup;
  const train::Data data = toy_task().data(setup);
  double total = 0;
  int positive = 0;
  for (int64_t i = 0; i < 23; ++i) {
    const double y = data.validation->get(i).tensors.at("y").item();
    total += y;
    positive += y > 0 ? 1 : 0;
  }

  const TempFolder folder;
  // Two of the ranks get no batch.
  const FinishedRun run =
      run_toy(folder / "a", 4, "--evaluate --val-batch-size 12", with(add_metrics));
  const nlohmann::json validation = run.json("summary.json")["validation"];
  EXPECT_EQ(validation["y"], total / 23);
  EXPECT_EQ(validation["correct_positive"], positive);
  EXPECT_FALSE(validation.contains("token"));
  EXPECT_THAT(run.out, AllOf(HasSubstr("  y > 0 "), HasSubstr(std::to_string(positive) + "/23)")));
  nlohmann::json first;
  std::istringstream(run.bytes("predictions.jsonl")) >> first;
  EXPECT_EQ(first["token"].dump(),
            std::to_string(data.validation->get(0).tensors.at("token").item<int64_t>()));
}

TEST(Task, ABalancedAccuracyWeighsEachGroupTheSame) {
  const auto balanced_by = [](const std::string& detail) {
    return with([detail](train::Task& task) {
      task.metrics = {{.name = "fair", .kind = Kind::balanced, .of = "right", .by = detail},
                      {"right", Kind::accuracy},
                      {"group", Kind::detail}};
      // Of the first 3 samples one is right, and of the other 20 all are.
      task.evaluate = [](nn::Module&, const data::Batch& batch) {
        const Tensor index = Tensor::from(batch.indices).to(DType::float32);
        return StateDict{{"right", greater(index, 1)}, {"group", greater(index, 2)}};
      };
    });
  };
  const TempFolder folder;
  const FinishedRun run = run_toy(folder / "a", 3, "-e --val-batch-size 2", balanced_by("group"));
  ASSERT_EQ(run.error, "");
  EXPECT_EQ(run.json("summary.json")["validation"]["fair"], (1.0 / 3 + 1) / 2);
  EXPECT_THAT(run.out, HasSubstr("  fair 66.67%  right 91.30% (21/23)"));
  EXPECT_THAT(run.bytes("predictions.jsonl"), Not(HasSubstr("fair")));
  EXPECT_THAT(run_toy(folder / "b", 1, "-e", balanced_by("right")).error,
              HasSubstr("\"fair\" must be `of` an accuracy and `by` a detail"));
}

TEST(Task, TheMonitorDecidesTheBestWeightsAndWhenToStop) {
  const TempFolder folder;
  const auto monitor_loss_upwards = with([](train::Task& task) {
    task.metrics = {{.name = "worse", .higher_is_better = true}};
    task.monitor = "worse";
    task.evaluate = [loss = task.loss](nn::Module& model, const data::Batch& batch, Rng& rng,
                                       const train::Options& options) {
      return StateDict{{"worse", loss(model, batch, rng, options).value()}};
    };
  });
  const std::string flags = "--lr 0.002 --epochs 6 --patience 2 --resume auto ";
  const FinishedRun first =
      run_toy(folder / "a", 1, flags + "--max-steps 13", monitor_loss_upwards);
  const std::string after_one_epoch = first.bytes("model.safetensors");
  const FinishedRun worse = run_toy(folder / "a", 1, flags, monitor_loss_upwards);
  EXPECT_THAT(worse.out, HasSubstr("stopping early: worse has not improved since epoch 1"));
  EXPECT_EQ(worse.result.steps, 39);
  EXPECT_EQ(worse.bytes("best.safetensors"), after_one_epoch);

  const FinishedRun better = run_toy(folder / "b", 1, flags);
  EXPECT_EQ(better.result.steps, 78);
  EXPECT_EQ(better.bytes("best.safetensors"), better.bytes("model.safetensors"));
  EXPECT_THAT(run_toy(folder / "c", 2, flags + "--lr 0").out,
              HasSubstr("stopping early: the validation loss has not improved since epoch 1"));
}

TEST(Task, ParametersOutsideItsGroupsFormOneMore) {
  const TempFolder folder;
  const auto freeze_head = with([](train::Task& task) {
    task.parameter_groups = [](nn::Module& model) {
      const std::vector<Variable> all = model.parameters();
      return std::vector<nn::ParameterGroup>{{.parameters = {all[2], all[3]}, .lr_scale = 0}};
    };
  });
  run_toy(folder / "before", 1, "--max-steps 0");
  run_toy(folder / "after", 1, "", freeze_head);
  const auto weight = [&](const char* run, const char* name) {
    return train::read_weights(folder / run).tensors.at(name).to_vector();
  };
  EXPECT_EQ(weight("after", "head.weight"), weight("before", "head.weight"));
  EXPECT_NE(weight("after", "hidden.weight"), weight("before", "hidden.weight"));
}

TEST(Task, TheOrderOfItsGroupsMayChangeOnResume) {
  const TempFolder folder;
  const auto head_first = with([](train::Task& task) {
    task.parameter_groups = [](nn::Module& model) {
      return std::vector<nn::ParameterGroup>{{.parameters = {model.parameters()[2]}}};
    };
  });
  run_toy(folder / "a", 1, "--max-steps 5", head_first);
  EXPECT_EQ(run_toy(folder / "a", 1, "--resume auto").bytes("model.safetensors"),
            run_toy(folder / "b", 1, "").bytes("model.safetensors"));
}

struct TwoInputs : nn::Module {
  Variable predict(const Tensor& x, const Tensor& token, bool uses_token) const {
    const Variable base = sum(scale * x, {1});
    return uses_token ? base + shift * token.squeeze(1).to(DType::float32) : base;
  }

  Variable scale = add_parameter("scale", Tensor::zeros({3}));
  Variable shift = add_parameter("shift", Tensor::zeros({}));
};

TEST(Task, IsExplainedThoughOnlyOneRankUsesAParameter) {
  const TempFolder folder;
  const FinishedRun run =
      run_toy(folder / "a", 2, "--explain", [](train::Task& task, int rank, auto&) {
        task.comm_hook =
            std::make_shared<dist::AllReduceHook>();  // Only rank 0 waits for the flags.
        task.model = [] { return TwoInputs(); };
        task.loss = [rank](nn::Module& model, const data::Batch& batch) {
          const auto& own = dynamic_cast<const TwoInputs&>(model);
          return pow(own.predict(batch.at("x"), batch.at("token"), rank == 1) - batch.at("y"), 2);
        };
      });
  ASSERT_EQ(run.error, "");
  EXPECT_THAT(run.out, HasSubstr("Where the time of epoch 3 went"));
  EXPECT_GT(train::read_weights(run.folder).tensors.at("shift").item(), 0);
}

TEST(Task, EveryRankSeesTheWeightsAndTheCardThatItStartsFrom) {
  const TempFolder folder;
  std::atomic<int> seen = 0;
  const auto with_card = with([&](train::Task& task) {
    task.data = [&seen, make = task.data](train::Setup& setup) {
      if (setup.weights && setup.weights->model_card == R"({"words":["a"]})" &&
          setup.weights->tensors.size() == 4)
        ++seen;
      train::Data data = make(setup);
      data.model_card = R"({"words":["a"]})";
      return data;
    };
  });
  const FinishedRun first = run_toy(folder / "a", 1, "", with_card);
  for (const char* file : {"model.safetensors", "checkpoint.safetensors"}) {
    const std::string flags = "--evaluate --init-from " + (folder / "a" / file).string();
    EXPECT_EQ(run_toy(folder / "b", 2, flags, with_card).json("summary.json")["validation"],
              first.json("summary.json")["validation"]);
  }
  EXPECT_EQ(seen, 4);
}

class UnreadableAtSeven final : public data::Dataset {
 public:
  explicit UnreadableAtSeven(train::Holder<const data::Dataset> set) : set_(std::move(set)) {}
  int64_t size() const override { return set_->size(); }
  data::Sample get(int64_t index) const override {
    if (index == 7) throw data::BadPicture("it is torn");
    return set_->get(index);
  }

 private:
  train::Holder<const data::Dataset> set_;
};

TEST(Task, CanPassOverBadSamples) {
  const TempFolder folder;
  const FinishedRun run = run_toy(folder / "a", 2, "", with([](train::Task& task) {
                                    task.data = [make = task.data](train::Setup& setup) {
                                      train::Data data = make(setup);
                                      data.validation = UnreadableAtSeven(data.validation);
                                      data.skip_bad_samples = true;
                                      return data;
                                    };
                                  }));
  EXPECT_EQ(run.json("summary.json")["validation"]["samples"], 22);
  EXPECT_EQ(run.json("summary.json")["skipped_images"][0]["path"], "sample 7");
  EXPECT_THAT(run.out, ContainsRegex("skipped: .*it is torn"));
}

TEST(Task, WithoutAValidationSetItOnlyTrains) {
  const TempFolder folder;
  const auto train_only = with([](train::Task& task) {
    task.data = [make = task.data](train::Setup& setup) { return train::Data{make(setup).train}; };
  });
  EXPECT_TRUE(
      run_toy(folder / "a", 1, "", train_only).json("summary.json")["validation"].is_null());
  EXPECT_EQ(run_toy(folder / "b", 1, "--patience 1", train_only).error,
            "--patience needs a validation set, and toy has none");
}

TEST(Task, ItsMistakesAreNamed) {
  const auto error_with = [](const std::function<void(train::Task&)>& change) {
    const TempFolder folder;
    return run_toy(folder / "a", 1, "", with(change)).error;
  };
  EXPECT_THAT(error_with([](train::Task& task) { task.loss = {}; }), HasSubstr("and a loss"));
  EXPECT_THAT(error_with([](train::Task& task) { task.name = "a b"; }), HasSubstr("\"a b\""));
  EXPECT_THAT(error_with([](train::Task& task) { task.monitor = "f1"; }), HasSubstr("\"f1\""));
  EXPECT_THAT(error_with([](train::Task& task) { task.metrics = {{"f1"}}; }),
              HasSubstr("need an evaluate function"));
  EXPECT_THAT(error_with([](train::Task& task) { task.flags = {{"depth,b", 1, ""}}; }),
              HasSubstr("\"b\": that name is taken"));
  EXPECT_THAT(error_with([](train::Task& task) {
                task.loss = [](nn::Module& model) { return mean(model.parameters()[0]); };
              }),
              HasSubstr("a value for each sample, [4], but has the shape []"));
  EXPECT_THAT(error_with([](train::Task& task) {
                task.loss = [](nn::Module&, const data::Batch& batch) { return batch.at("y"); };
              }),
              HasSubstr("depends on no parameter"));
  EXPECT_THAT(error_with([](train::Task& task) {
                add_metrics(task);
                task.metrics.push_back({"correct_positive"});
              }),
              HasSubstr("\"correct_positive\": that name is taken"));
  EXPECT_THAT(error_with([](train::Task& task) {
                add_metrics(task);
                task.metrics[0].kind = Kind::accuracy;
              }),
              HasSubstr("the accuracy \"y\" must be 0 or 1"));
  EXPECT_THAT(error_with([](train::Task& task) {
                add_metrics(task);
                task.metrics.push_back({"f1"});
              }),
              HasSubstr("evaluate gave no \"f1\""));
}

}  // namespace
}  // namespace lockstep::testing
