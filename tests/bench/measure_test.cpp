#include "bench/bench.h"

namespace lockstep::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct Measured {
  std::string table;
  Json report;

  const Json& last() const { return report.at("results").back(); }
};

Measured measure(const std::string& words) {
  const TempFolder folder;
  const auto path = folder / "new/results.json";
  const Finished finished = bench(words + " --seconds 0 --output", {path});
  EXPECT_EQ(finished.status, 0) << finished.err;
  return {finished.out, Json::parse(read_file(path))};
}

double figure(const Json& result, const char* key) {
  return result.at("figures").at(key);
}

double median(const Json& result) {
  return result.at("seconds").at("median");
}

void expect_parts_to_add_up(const Json& step) {
  double total = 0;
  for (const double part : step.at("parts")) total += part;
  EXPECT_NEAR(total / median(step), 1, 1e-9);
  for (const char* part : {"data", "forward", "backward", "optimizer"})
    EXPECT_GT(step.at("parts").at(part), 0) << part;
}

constexpr double lenet_first_layer = 28 * 28 * 25 * 6;
constexpr double lenet_other_layers = 10 * 10 * 25 * 6 * 16 + 400 * 120 + 120 * 84 + 84 * 10;

TEST(Step, OnOneRankGivesTimesRatesMemoryAndTheEnvironment) {
  const Measured measured = measure("step -a lenet -b 4 --threads 1");
  EXPECT_EQ(measured.report.at("format"), 1);
  for (const char* key : {"lockstep", "commit", "processor", "instruction_set", "system", "device"})
    EXPECT_TRUE(measured.report.at("environment").at(key).is_string()) << key;

  const Json& step = measured.last();
  EXPECT_EQ(step.at("name"), "lenet mnist 28px 1x4");
  EXPECT_EQ(step.at("config").at("threads"), 1);
  const Json& seconds = step.at("seconds");
  EXPECT_EQ(seconds.at("samples"), 5);
  EXPECT_TRUE(std::ranges::is_sorted(
      std::vector<double>{1e-6, seconds.at("min"), seconds.at("lower_quartile"), median(step),
                          seconds.at("upper_quartile"), seconds.at("max")}));
  expect_parts_to_add_up(step);
  EXPECT_EQ(step.at("parts").at("communication"), 0);
  EXPECT_DOUBLE_EQ(figure(step, "images_per_second"), 4 / median(step));
  EXPECT_EQ(figure(step, "flop"), 4 * 2 * (2 * lenet_first_layer + 3 * lenet_other_layers));
  // The weights, their gradients and their momentum.
  EXPECT_GT(figure(step, "peak_tensor_bytes"), 3 * 4 * 61'706);
  EXPECT_GT(figure(step, "peak_resident_bytes"), figure(step, "peak_tensor_bytes"));

  const Json& peak = measured.report.at("results").front();
  EXPECT_EQ(peak.at("kind"), "peak");
  // A loop that the compiler had dropped would beat any core.
  EXPECT_LT(figure(peak, "flop_per_second"), 2e12);
  EXPECT_DOUBLE_EQ(figure(step, "share_of_peak"),
                   figure(step, "flop_per_second") / figure(peak, "flop_per_second"));
  EXPECT_THAT(measured.table, ContainsRegex("1x4 .*\n += data .* optimizer .*Winograd"));
}

TEST(Step, OnTwoRanksSharesTheBatchAndShowsCommunication) {
  const Measured measured = measure(
      "step --dataset cifar10 -a lenet -n 2 --global_batch_size 6 --sync naive "
      "--optimizer adam -j 0");
  const Json& step = measured.last();
  EXPECT_EQ(step.at("name"), "lenet cifar10 32px 2x3");
  EXPECT_EQ(step.at("config").at("sync"), "naive");
  EXPECT_EQ(step.at("config").at("dist_backend"), "gloo");
  EXPECT_EQ(step.at("config").at("shared_memory"), true);
  expect_parts_to_add_up(step);
  EXPECT_GT(step.at("parts").at("communication"), 0);
  EXPECT_DOUBLE_EQ(figure(step, "images_per_second"), 6 / median(step));
  // Adam keeps two moments, on each of the ranks.
  EXPECT_GT(figure(step, "peak_tensor_bytes"), 2 * 4 * 4 * 62'006);
}

TEST(Step, GoesOnPastTheEndOfAnEpoch) {
  // An epoch has eight such batches, and a measurement takes at least nine steps.
  const Measured measured = measure("step --dataset fashion-mnist -b 6700 -j 0");
  EXPECT_EQ(measured.last().at("name"), "lenet fashion-mnist 28px 1x6700");
  EXPECT_TRUE(measured.last().at("config").at("bucket_mb").is_null());
  expect_parts_to_add_up(measured.last());
}

TEST(Step, TakesPhotosOfTheChosenSize) {
  const Json step = measure("step --image-size 16 -b 2 --no-augment=1 --bucket-mb 2").last();
  EXPECT_EQ(step.at("name"), "resnet18 imagenet 16px 1x2");
  EXPECT_EQ(step.at("config").at("no_augment"), true);
  EXPECT_EQ(step.at("config").at("bucket_mb"), 2.0);
  EXPECT_EQ(step.at("config").at("workers"), 4);
}

TEST(Ops, CoverEveryPassAndAddUpToTheStep) {
  const Measured measured = measure("ops -a lenet -b 2");
  double flop = 0;
  std::map<std::string, Json> ops;
  for (const Json& op : measured.report.at("results")) {
    if (op.at("kind") != "op") continue;
    ops[op.at("name")] = op;
    flop += op.at("figures").value("flop", 0.0) * figure(op, "calls_per_step");
  }
  EXPECT_EQ(ops.size(), 5 * 3 + 2 * 2);
  EXPECT_EQ(flop, 2 * 2 * (2 * lenet_first_layer + 3 * lenet_other_layers));
  const Json& pool = ops.at("max-pool 2x2 s2 6 28px b2 backward");
  EXPECT_EQ(figure(pool, "bytes"), 2 * 4 * 6 * (28 * 28 + 14 * 14));
  EXPECT_DOUBLE_EQ(figure(pool, "bytes_per_second"), figure(pool, "bytes") / median(pool));
}

TEST(Ops, AreThoseOfTheNetworkThatMatchAFilter) {
  const auto counts = [](const std::string& words) {
    const Measured measured = measure(words);
    std::vector<std::string> found;
    for (const Json& op : measured.report.at("results")) {
      if (op.at("kind") != "op") continue;
      found.push_back(op.at("name").get<std::string>() + " x" +
                      std::to_string(static_cast<int>(figure(op, "calls_per_step"))));
    }
    return found;
  };
  EXPECT_THAT(counts("ops -a resnet20 -b 1 --filter avg-pool 32-64"),
              ElementsAre("conv 3x3 s2 32-64 16px b1 forward x1",
                          "conv 3x3 s2 32-64 16px b1 backward-input x1",
                          "conv 3x3 s2 32-64 16px b1 backward-weight x1",
                          "avg-pool 64 8px b1 forward x1", "avg-pool 64 8px b1 backward x1"));
  // torchvision's ResNet50 has 53 batch norms, of which four are on the last and widest maps.
  const std::vector<std::string> norms =
      counts("ops -a resnet50 --image-size 32 -b 2 --filter batch-norm");
  int forwards = 0;
  for (const std::string& norm : norms) {
    if (norm.find("forward") != std::string::npos)
      forwards += std::stoi(norm.substr(norm.rfind('x') + 1));
  }
  EXPECT_EQ(forwards, 53);
  EXPECT_EQ(norms.back(), "batch-norm 2048 1px b2 backward x4");
}

TEST(AllReduce, TimesEachSizeOnce) {
  const Measured measured = measure("all-reduce -n 3 --bytes 4096 4 --bytes 4096");
  ASSERT_EQ(measured.report.at("results").size(), 2);
  const Json& result = measured.last();
  EXPECT_EQ(result.at("name"), "4 KiB on 3 ranks");
  EXPECT_DOUBLE_EQ(figure(result, "bytes_per_second"), 4096 / median(result));
  EXPECT_DOUBLE_EQ(figure(result, "bus_bytes_per_second"), 4096 / median(result) * 4 / 3);
}

TEST(Loader, GoesOnPastTheEndOfAnEpoch) {
  const Measured measured = measure("loader --dataset mnist -b 9000 -j 0");
  EXPECT_EQ(measured.last().at("name"), "mnist 28px b9000");
  EXPECT_DOUBLE_EQ(figure(measured.last(), "images_per_second"), 9000 / median(measured.last()));
}

TEST(Results, CanBeCompared) {
  const TempFolder folder;
  ASSERT_EQ(bench("loader --image-size 16 -b 2 --seconds 0.02 -o", {folder / "a"}).status, 0);
  EXPECT_THAT(read_file(folder / "a"), HasSubstr("imagenet 16px b2"));
  EXPECT_EQ(bench("compare", {folder / "a", folder / "a"}).out,
            "0 faster, 0 slower, 1 within noise\n");
}

TEST(Flags, ThatAreBadOrWouldBeIgnoredAreRefusedAtOnce) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"steps", "steps"},
      {"--threads 1 step", "--threads is a flag of the whole suite"},
      {"loader --threads 1", "--threads"},
      {"--seconds nan", "--seconds: expected a number"},
      {"step --no-cuda-graph", "--no-cuda-graph has no use on the CPU"},
      {"--precision bf16", "the CPU computes in fp32 only"},
      {"--device cuda", "--device cuda: "},
      {"step --no-deterministic", "no use on the CPU"},
      {"step -a vgg", "vgg"},
      {"step -b 0", "--batch-size: expected a whole number from 1"},
      {"step -b 2 -b 3", "--batch-size: At "},
      {"step --no-augment=maybe", "--no-augment: expected true or false"},
      {"step -b 60000", "more than the 50000 samples"},
      {"step -b 2 --global-batch-size 2", "excludes"},
      {"step -n 3 --global-batch-size 8", "does not divide evenly among 3 ranks"},
      {"step -a lenet --image-size 64", "--image-size needs --dataset imagenet"},
      {"step -a alexnet --image-size 32", "alexnet takes sizes from 63"},
      {"step -a alexnet --dataset mnist", "does not take the pictures"},
      {"step --image-size 32 -b 1", "a single value for each channel"},
      {"step --sync naive --bucket-mb 1", "--bucket-mb has no use"},
      {"step --dist-backend gloo", "no use on one rank"},
      {"ops --filter conv nothing", "no op of resnet18 has \"nothing\""},
      {"all-reduce -n 1", "--ranks: expected a whole number from 2"},
      {"all-reduce --bytes 4 0", "--bytes: expected a whole number from 4 to 4294967296"},
      {"all-reduce --bytes 6", "whole float32 values"},
      {"all-reduce --dist-backend nccl", "needs GPUs"}};
  for (const auto& [words, cause] : cases) expect_refusal(bench(words), cause);

  const TempFolder folder;
  write_file(folder / "file", "");
  expect_refusal(bench("-o", {folder.path()}), "expected the name of a file");
  expect_refusal(bench("-o", {folder / "file/below.json"}), "cannot write");
}

}  // namespace
}  // namespace lockstep::testing
