#include <gmock/gmock.h>

#include "apps/workspace.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Messages : public ::testing::Test {
 protected:
  Finished attempt(const std::string& app, Arguments arguments) const {
    arguments.insert(arguments.begin(), workspace.command("", app).front());
    return run(arguments);
  }

  std::string refusal(const std::string& app, const Arguments& arguments) const {
    const Finished finished = attempt(app, arguments);
    EXPECT_EQ(finished.status, 2);
    EXPECT_EQ(std::ranges::count(finished.err, '\n'), 1) << finished.err;
    return finished.last_error_line();
  }

  std::string log_of(const std::string& flags, const Environment& variables = {}) const {
    return run(workspace.command("--max-steps 0 --no-validate --overwrite " + flags), variables)
        .out;
  }

  Workspace workspace{8, 2};
};

TEST_F(Messages, AMissingDataSetNamesWhatIsThereInstead) {
  struct Case {
    std::string app;
    std::string file;
    std::string verdict;
    std::string dataset{};
  };
  const std::vector<Case> cases = {
      {"train_mnist", "train.csv", "CSV is not read, only the publisher's IDX files"},
      {"train_mnist", "archive/fashion-mnist_train.CSV.gz", "CSV is not read"},
      {"train_mnist", "mnist.npz", "NumPy's format is not read"},
      {"train_mnist", "emnist-digits-train-images-idx3-ubyte.gz", "EMNIST is another data set"},
      {"train_mnist", "KMNIST/raw/train-images-idx3-ubyte", "KMNIST is another data set"},
      {"train_mnist", "FashionMNIST/raw/t10k-images-idx3-ubyte", "takes --dataset fashion-mnist"},
      {"train_mnist", "MNIST/raw/t10k-images-idx3-ubyte", "takes --dataset mnist", "fashion-mnist"},
      {"train_mnist", "cifar-10-python.tar.gz", "for train_cifar"},
      {"train_mnist", "archive.zip", "must be unpacked"},
      {"train_mnist", "training/7/1.png", "for train_imagenet"},
      {"train_cifar", "plain_text/train-00000-of-00001.parquet", "Parquet is not read"},
      {"train_cifar", "train-images-idx3-ubyte.gz", "for train_mnist"},
      {"train_cifar", "cifar-100-python/train", "takes --dataset cifar100"},
      {"train_cifar", "data_batch_1", "takes --dataset cifar10", "cifar100"},
      {"train_cifar", "notes.txt", "holds notes.txt"}};
  for (const auto& [app, file, verdict, dataset] : cases) {
    const TempFolder root;
    write_file(root / file, "1,2\n");
    Arguments arguments = {root.path()};
    if (!dataset.empty()) arguments.insert(arguments.end(), {"--dataset", dataset});
    EXPECT_THAT(refusal(app, arguments), AllOf(HasSubstr("not found: looked for"), HasSubstr(file),
                                               HasSubstr(verdict), HasSubstr("--download")));
  }
}

TEST_F(Messages, AMissingDataSetTakesOneShortLineWhateverIsThere) {
  const TempFolder root;
  EXPECT_THAT(refusal("train_mnist", {root.path()}), HasSubstr("it is empty"));
  for (int i = 0; i < 50; ++i) write_file(root / ("part\n" + std::to_string(i) + ".csv"), "");
  EXPECT_THAT(refusal("train_mnist", {root.path()}), HasSubstr("part\\x0a1.csv and 48 more"));
  for (const char* app : {"train_mnist", "train_cifar"})
    EXPECT_THAT(refusal(app, {root / "part\n0.csv"}), HasSubstr("CSV is not read"));
}

TEST_F(Messages, SurplusArgumentsKeepTheirOrder) {
  for (auto [app, arguments] : {std::pair<std::string, Arguments>("train_mnist", {"data"}),
                                {"train_mnist", {"data", "--"}},
                                {"lockstep", {}},
                                {"lockstep", {"doctor"}},
                                {"lockstep", {"data", "photos"}},
                                {"lockstep", {"data", "photos", "--"}},
                                {"lockstep", {"reproduce", "run"}},
                                {"lockstep", {"bench", "step"}}}) {
    arguments.insert(arguments.end(), {"one", "two", "three"});
    EXPECT_THAT(refusal(app, arguments), HasSubstr("were not expected: one two three;"));
  }
  EXPECT_THAT(refusal("train_mnist", {"a", "b"}), HasSubstr("argument was not expected: b;"));
}

TEST_F(Messages, TheLogSaysWhoGaveTheRankAndTheWorldSize) {
  EXPECT_THAT(log_of(""), HasSubstr("are 0 and 1: no flag or variable gives them\n"));
  const Environment by_hand = {{"RANK", "0"}, {"WORLD_SIZE", "1"}};
  EXPECT_THAT(log_of("--rank -1", by_hand),
              HasSubstr("from RANK, and the world size from WORLD_SIZE\n"));
  EXPECT_THAT(log_of("--rank 0", by_hand),
              HasSubstr("from --rank, and the world size from WORLD_SIZE\n"));
  write_file(workspace / "run.toml", "\nworld_size = 1\n");
  EXPECT_THAT(log_of("--config " + (workspace / "run.toml").string()),
              AllOf(HasSubstr("from the default, and the world size from the config file ("),
                    HasSubstr("run.toml, line 2: world_size)\n")));
  EXPECT_THAT(log_of("", {{"PMI_RANK", "0"}, {"PMI_SIZE", "1"}}),
              HasSubstr("from PMI_SIZE (variables set by MPI)\n"));

  Environment slurm = {{"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "1"}};
  EXPECT_THAT(log_of("", slurm), HasSubstr("count only under srun"));
  slurm["SLURM_STEP_ID"] = "0";
  EXPECT_THAT(log_of("", slurm), HasSubstr("from SLURM_NTASKS (variables set by Slurm)\n"));

  EXPECT_THAT(workspace.train(2, "--max-steps 0").out,
              HasSubstr("[rank 1] the rank comes from RANK, and the world size from WORLD_SIZE "
                        "(variables set by lockstep launch)\n"));
}

TEST_F(Messages, TheLogSaysHowBatchNormIsShared) {
  EXPECT_THAT(log_of(""), AllOf(HasSubstr("global batch"), Not(HasSubstr("batch norm"))));
  const std::string flags = "-a resnet20 -b 2 --accumulate 2 ";
  EXPECT_THAT(log_of(flags), HasSubstr("batch norm: the one rank normalises each batch of 2\n"));
  EXPECT_THAT(log_of(flags + "--virtual-ranks 2"),
              HasSubstr("batch norm: each virtual rank normalises its own batch of 2, and the "
                        "running statistics of virtual rank 0 are kept\n"));
  EXPECT_THAT(workspace.train(2, flags + "--max-steps 0 --sync-bn").out,
              HasSubstr("batch norm: --sync-bn normalises the batches of all ranks as one of 4\n"));
  EXPECT_THAT(workspace.train(1, "-a resnet20 -e").out, Not(HasSubstr("batch norm")));
}

TEST_F(Messages, TheLogSaysThatAFrozenBackboneKeepsItsStatistics) {
  EXPECT_THAT(workspace
                  .train(1, "--dummy --image-size 16 --freeze-backbone --max-steps 0 --no-validate",
                         "train_imagenet")
                  .out,
              HasSubstr("batch norm: its statistics are fixed"));
}

}  // namespace
}  // namespace lockstep::testing
