#include "vision/folders.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include <gmock/gmock.h>

#include "lockstep/nn/layers.h"
#include "lockstep/train/trainer.h"

#include "support/errors.h"
#include "support/temp_folder.h"
#include "vision/augmentation.h"
#include "vision/balance.h"
#include "vision/classification.h"
#include "vision/duplicates.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Finding the classes opens no file, so each holds just its own path.
class OwnFolders : public ::testing::Test {
 protected:
  using Words = std::vector<std::string>;

  void add(const Words& folders, int count = 2, const std::string& extension = ".jpg") const {
    for (const std::string& folder : folders) {
      for (int i = 0; i < count; ++i) {
        const std::string name = std::filesystem::path(folder) / (std::to_string(i) + extension);
        write_file(photos / name, name);
      }
    }
  }

  vision::Folders open(Words flags = {}, const Words& stored_classes = {}) {
    train::Task task = vision::classification("imagenet", "resnet18");
    task.name = "train_imagenet";
    flags.push_back(photos);
    setup = {.options = train::parse_options(task, flags).value_or(train::Options())};
    return vision::open_folders(setup, stored_classes);
  }

  static Words names_in(const std::optional<data::ImageFolder>& set) {
    Words names;
    for (int64_t i = 0; set && i < set->size(); ++i) names.push_back(set->sample_name(i));
    return names;
  }

  TempFolder scratch;
  std::filesystem::path photos = scratch / "photos";
  train::Setup setup;
};

TEST_F(OwnFolders, TheNotesSayWhatWasFound) {
  add({"Training/cat"}, 6);
  add({"Training/dog", "TEST/dog", "TEST/cat", "extra/cat"});
  open();
  EXPECT_THAT(setup.notes, ElementsAre(HasSubstr("label    Training        TEST  class\n"
                                                 "    0           6           2  cat\n"
                                                 "    1           2           2  dog\n"
                                                 "total           8           4"),
                                       HasSubstr("not read: 'extra'"),
                                       HasSubstr("from 2 to 6 training pictures; --balanced")));
  EXPECT_THAT(setup.warnings, IsEmpty());
}

TEST_F(OwnFolders, WhatIsLeftOutIsWarnedOf) {
  add({"train/cat", "train/dog", "val/cat", "train"});
  add({"train/cat"}, 9, ".HEIC");
  add({"train/dog"}, 1, ".gif");
  open();
  EXPECT_THAT(setup.warnings,
              ElementsAre(HasSubstr("left out for their extension: 9 .HEIC, 1 .gif"),
                          HasSubstr("in no class's folder: 2, such as '0.jpg'"),
                          HasSubstr("the scores say nothing of 'dog'")));
  add({"train/fox"}, 3, ".avif");
  EXPECT_REFUSED(open(), "no pictures of the class 'fox'", "3 .avif");
}

TEST_F(OwnFolders, OneClassThatHoldsTheRealOnesIsRefused) {
  add({"train/all/images/cat", "train/all/images/dog", "val/all/images/cat"});
  EXPECT_REFUSED(open(), "train/all/images has the folders 'cat', 'dog'", "move them up");
  EXPECT_REFUSED(open({"-e"}), "train/all/images has the folders");
  write_file(scratch / "one.txt", "all");
  open({"--classes", scratch / "one.txt"});
  EXPECT_THAT(setup.warnings, ElementsAre(HasSubstr("any model scores 100%")));
  open({"-e"}, {"all"});
  EXPECT_THAT(setup.warnings, ElementsAre(HasSubstr("any model scores 100%")));
}

TEST_F(OwnFolders, DataThatIsALevelOffNamesTheRightFolder) {
  add({"archive/train/cat", "archive/train/dog", "archive/val/cat"});
  const std::string archive = photos / "archive";
  EXPECT_REFUSED(open(), "give " + archive + " as DATA");
  EXPECT_REFUSED(open({"--val-fraction=0.5"}), archive + " has the folders", "as DATA");
  photos /= "archive/train";
  EXPECT_REFUSED(open(), "give " + archive + "/ as DATA");
  photos /= "cat";
  EXPECT_REFUSED(open({"--val-fraction=0.5"}), "has pictures but no folders");
}

TEST_F(OwnFolders, ARunIsNotSavedAmongTheClasses) {
  add({"cat", "dog"});
  std::filesystem::create_directory_symlink(photos, scratch / "link");
  for (const std::filesystem::path& folder : {photos, photos / "runs/a", scratch / "link/a"})
    EXPECT_REFUSED(open({"--val-fraction=0.5", "--save-dir", folder}), "--save-dir outside");
  EXPECT_NO_THROW(open({"--val-fraction=0.5", "--save-dir", scratch / "photos-run"}));
  EXPECT_NO_THROW(open({"--val-fraction=0.5", "--save-dir", photos / ".runs/a"}));

  const std::filesystem::path before = std::filesystem::current_path();
  current_path(photos);
  EXPECT_REFUSED(open({"--val-fraction=0.5"}), "saved in runs", "--save-dir outside");
  EXPECT_REFUSED(open({"--val-fraction=0.5", "--save-dir=runs/a"}), "--save-dir outside");
  EXPECT_NO_THROW(open({"--val-fraction=0.5", "--save-dir=../runs/a"}));
  add({"train/cat", "train/dog"});
  EXPECT_NO_THROW(open({"--val-fraction=0.5"}));
  current_path(before);
}

TEST_F(OwnFolders, SplitsAreNotTakenForClasses) {
  add({"cat/train", "cat/val", "dog/train", "dog/val"});
  open({"--val-fraction=0.5"});
  EXPECT_THAT(setup.warnings, ElementsAre(HasSubstr("dog has the folders 'train', 'val'")));
  for (const Words& folders : {Words{"a/a/cat", "a/a/dog", "a/a/fox", "b/b/cat", "b/b/dog"},
                               Words{"cat", "dog", "fox", "val/cat", "val/dog"}}) {
    std::filesystem::remove_all(photos);
    add(folders);
    EXPECT_THROW(open(), InputError);
    open({"--val-fraction=0.5"});
    EXPECT_THAT(setup.warnings, ElementsAre(HasSubstr("'cat', 'dog', whose names recur")));
  }
  std::filesystem::remove_all(photos);
  add({"train", "test"});
  EXPECT_REFUSED(open({"--val-fraction=0.5"}), "train has no class folders");
}

TEST_F(OwnFolders, TrainsMayBeAClass) {
  add({"bus", "train"});
  EXPECT_REFUSED(open(), "--val-fraction");
  EXPECT_THAT(names_in(open({"--val-fraction=0.5"}).validation),
              ElementsAre(HasSubstr("bus/"), HasSubstr("train/")));
}

TEST_F(OwnFolders, EachClassIsHeldOutByTheHashOfItsPaths) {
  add({"cat"}, 10);
  add({"dog"}, 2);
  add({"fox"}, 1);
  EXPECT_REFUSED(open(), "'cat', 'dog', 'fox'", "--val-fraction");
  EXPECT_REFUSED(open({"--val-fraction=1"}), "nothing to train on");
  const vision::Folders folders = open({"--val-fraction=0.2"});
  // By sha256sum.
  const Words held_out = {"cat/3.jpg", "cat/8.jpg", "dog/1.jpg"};
  EXPECT_EQ(names_in(folders.validation), held_out);
  std::set<std::string> all(held_out.begin(), held_out.end());
  for (const std::string& name : names_in(folders.train)) EXPECT_TRUE(all.insert(name).second);
  EXPECT_EQ(all.size(), 13U);
  EXPECT_THAT(setup.warnings, ElementsAre(HasSubstr("say nothing of 'fox'")));

  std::filesystem::rename(photos, scratch / "moved");
  photos = scratch / "moved/";
  EXPECT_EQ(names_in(open({"--val-fraction=0.2", "--seed=7", "-e"}).validation), held_out);
  EXPECT_EQ(names_in(open({"--val-fraction=0.99"}).train).size(), 3U);
  EXPECT_EQ(names_in(open({"--no-validate"}).train).size(), 13U);
  EXPECT_EQ(names_in(open({"-e"}).validation).size(), 13U);
  EXPECT_THAT(setup.notes.front(), HasSubstr("--val-fraction again"));
}

TEST_F(OwnFolders, AListGivesTheLabelsHoweverItWasSaved) {
  add({"train/cat", "train/dog", "val/cat", "val/dog"}, 1);
  const std::string list = scratch / "names.txt";
  using namespace std::string_literals;
  for (const std::string& text :
       {"dog\nx\ncat\nx\n"s, "\xef\xbb\xbf dog \r\nx\r\n\r\ncat\t\r\nx"s, "dog\rx\rcat\rx\r"s,
        "\xff\xfe"
        "d\0o\0g\0\n\0x\0\n\0c\0a\0t\0\n\0x\0"s}) {
    write_file(list, text);
    const data::ImageFolder set =
        open({"--classes", list}).validation.value_or(data::ImageFolder(photos));
    EXPECT_THAT(set.class_names(), ElementsAre("dog", "x (label 1)", "cat", "x (label 3)"));
    EXPECT_EQ(set.label(0), 2);
  }
  open({"-e", "--classes", list}, {"cat", "dog"});
  EXPECT_THAT(setup.warnings,
              ElementsAre(HasSubstr("gives 'dog' the label 0, but the weights learned it as 1")));

  for (const auto& [text, message] : {std::pair("dog\n"s, "unknown class 'cat'"),
                                      {"cat\ndog\ncat\n"s, "'cat' more than once"},
                                      {"\n \n"s, "names no class"},
                                      {"d\0o\0g\0"s, "is not text"}}) {
    write_file(list, text);
    EXPECT_REFUSED(open({"--classes", list}), message);
  }
}

TEST_F(OwnFolders, PicturesInBothSplitsAreFoundByTheirBytes) {
  add({"train/cat", "train/dog", "valid/cat"});
  write_file(photos / "valid/cat/copy.png", "train/dog/1.jpg");
  write_file(photos / "valid/cat/empty.jpg", "");
  write_file(photos / "train/cat/empty.jpg", "");
  const data::ImageFolder train(photos / "train");
  const data::ImageFolder validation(photos / "valid");
  const auto found =
      vision::find_duplicates(train, validation).value_or(std::vector<vision::Duplicate>());
  ASSERT_EQ(found.size(), 1U);
  EXPECT_THAT(vision::warning_on(found),
              AllOf(HasSubstr("valid/cat/copy.png is the same as "), HasSubstr("train/dog/1.jpg")));
  EXPECT_FALSE(vision::find_duplicates(train, validation, 100).has_value());
}

TEST_F(OwnFolders, TheRecipeYieldsToFlagsButDropsNone) {
  add({"train/cat", "val/cat"});
  const auto with = [&](Words flags) {
    flags.emplace_back("--recipe=finetune");
    open(flags);
    return setup.options;
  };
  EXPECT_TRUE(with({}).get<bool>("pretrained"));
  EXPECT_FALSE(with({"--init-from=w.pth"}).get<bool>("pretrained"));
  EXPECT_EQ(with({"--no-augment"}).get<double>("mixup-alpha"), 0);
  EXPECT_FALSE(with({"-e"}).is_set("image-size"));
  EXPECT_REFUSED(with({"--init-from=w.pth", "--pretrained"}), "not both");
  EXPECT_REFUSED(with({"--no-augment", "--mixup-alpha=0.2"}), "not both");
}

TEST(LogitAdjustment, TheLossOfASmallClassIsThatOfALowerLogit) {
  const Tensor offsets = vision::logit_offsets({{0, 1, 2, 3}, {4}, {}}, 0.5);
  EXPECT_THAT(offsets.to_vector(),
              ElementsAre(0, ::testing::FloatEq(-std::numbers::ln2_v<float>), 0));
  train::Options options;
  for (const char* flag : {"label-smoothing", "mixup-alpha", "cutmix-alpha", "random-erase"})
    options.extra[flag] = 0.0;
  data::Batch batch;
  batch.images = Tensor::zeros({2, 3});
  batch.labels = Tensor::arange(2);
  nn::Sequential identity;
  Rng rng;
  // The odds are 1 : 1/2 : 1.
  EXPECT_THAT(vision::augmented_loss(identity, batch, rng, options, offsets).value().to_vector(),
              ElementsAre(::testing::FloatEq(std::log(2.5F)), ::testing::FloatEq(std::log(5.0F))));
}

TEST(BalancedDraw, ClassesAndTheirSamplesComeEquallyOften) {
  const auto spread = [](const std::vector<int64_t>& counts) {
    return std::ranges::max(counts) - std::ranges::min(counts);
  };
  Rng rng(1);
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<std::vector<int64_t>> classes(2 + rng.below(5));
    std::vector<size_t> labels;
    for (size_t label = 1; label < classes.size(); ++label) {  // The first stays empty.
      for (int64_t left = 1 + rng.below(40); left > 0; --left) {
        classes[label].push_back(std::ssize(labels));
        labels.push_back(label);
      }
    }
    std::vector<int64_t> draws(labels.size());
    for (int64_t epoch = 0; epoch < 4; ++epoch) {
      const std::vector<int64_t> drawn = vision::balanced_draw(classes, epoch, Rng(trial));
      ASSERT_EQ(drawn.size(), labels.size());
      std::vector<int64_t> of_class(classes.size() - 1);
      for (const int64_t sample : drawn) {
        ++of_class[labels[sample] - 1];
        ++draws[sample];
      }
      EXPECT_LE(spread(of_class), 1);
    }
    for (size_t label = 1; label < classes.size(); ++label)
      EXPECT_LE(spread({draws.begin() + classes[label].front(),
                        draws.begin() + classes[label].back() + 1}),
                1);
  }
}

}  // namespace
}  // namespace lockstep::testing
