#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lockstep/data/picture_file.h"

#include "data/sample_pictures.h"
#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

class DataCommand : public ::testing::Test {
 protected:
  void add(const std::string& path, const std::string& sample = "baseline.jpg") const {
    write_file(root / path, read_file(pictures_folder / sample));
  }
  Finished check(const std::string& flag = "-j2") const {
    return run({LOCKSTEP_PROGRAM, "data", root.path(), "--sheet", root / "sheet.png", flag});
  }

  TempFolder root;
};

TEST_F(DataCommand, CountsTheClassesAndDrawsSamples) {
  add("train/cat/1.jpg", "exif-rotated.jpg");
  add("train/dog/1.jpg");
  add("train/dog/2.jpg");
  add("valid/dog/1.jpg");
  const Finished finished = check();
  ASSERT_EQ(finished.status, 0) << finished.err;
  EXPECT_THAT(finished.out, HasSubstr("label       train       valid  class\n"
                                      "    0           1           0  cat\n"
                                      "    1           2           1  dog\n"
                                      "total           3           1\n"));
  const Tensor sheet = data::read_picture(root / "sheet.png");
  ASSERT_EQ(sheet.shape(), (Shape{3, 680, 1820}));
  const auto tile = [&](int64_t top, int64_t left) {
    return sheet.slice(1, top, top + 224).slice(2, left, left + 224);
  };
  EXPECT_EQ(levels_off(tile(228, 0), tile(456, 0)), 0);
  EXPECT_GT(levels_off(tile(228, 228), tile(456, 228)), 0);

  ASSERT_EQ(check("--exif-orientation").status, 0);
  EXPECT_GT(levels_off(data::read_picture(root / "sheet.png"), sheet), 0);
}

TEST_F(DataCommand, CountsIgnoredFilesAndNoticesAFullDisk) {
  for (const char* name : {"1.jpg", "2.HEIC", "3.HEIC", "4.jfif", ".DS_Store"})
    add(std::string("train/cat/") + name);
  EXPECT_THAT(check().out,
              HasSubstr("train: files ignored for their extension: 2 .HEIC, 1 .jfif\n"));
  const Finished full = run({"sh", "-c", R"("$0" data "$1" --sheet "$1/sheet.png" >/dev/full)",
                             LOCKSTEP_PROGRAM, root.path()});
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.last_error_line(), HasSubstr("cannot write"));
}

TEST_F(DataCommand, ChecksAnUnsplitFolderAndCountsRotations) {
  add("cat/1.jpg", "exif-rotated.jpg");
  add("cat/2.jpg", "exif-rotated.jpg");
  add("dog/1.jpg");
  EXPECT_THAT(check().out, HasSubstr("will need --val-fraction"));
  const Finished finished = check("--val-fraction=0.5");
  ASSERT_EQ(finished.status, 0) << finished.err;
  for (const char* part : {"train: 2 readable, 0 bad, 1 with an EXIF rotation\n",
                           "train with --exif-orientation", "In both splits:\n"})
    EXPECT_THAT(finished.out, HasSubstr(part));
  EXPECT_THAT(finished.err, HasSubstr("warning: pictures in both splits"));
}

TEST_F(DataCommand, TheSheetShowsEveryClass) {
  for (int i = 0; i < 20; ++i) add("train/big/" + std::to_string(i) + ".jpg");
  for (int i = 0; i < 9; ++i) add("train/small" + std::to_string(i) + "/1.jpg");
  const std::string legend = check().out;
  for (int i = 0; i < 9; ++i)
    EXPECT_THAT(legend, HasSubstr("small" + std::to_string(i) + "/1.jpg"));

  for (int i = 9; i < 33; ++i) add("train/small" + std::to_string(i) + "/1.jpg");
  EXPECT_THAT(check().out, HasSubstr("10 to a row"));
  const Tensor sheet = data::read_picture(root / "sheet.png");
  ASSERT_EQ(sheet.shape(), (Shape{3, 908, 2276}));
  const Tensor last = sheet.slice(1, 684, 908).slice(2, 684, 908);
  EXPECT_EQ(levels_off(last, sheet.slice(1, 0, 224).slice(2, 0, 224)), 0);
}

TEST_F(DataCommand, ListsEveryProblem) {
  add("train/cat/1.jpg", "cut-short.jpg");
  add("train/cat/2.jpg");
  add("train/e\x1b[2J/notes.txt");
  add("val/fox/1.jpg", "web-page.jpg");
  add("sheet.png/in-the-way.jpg");
  const Finished finished = check();
  EXPECT_EQ(finished.status, 2);
  for (const char* problem : {R"(no pictures of the class 'e\x1b[2J')",
                              "'fox', which training lacks", "cat/1.jpg: the file is cut short",
                              "fox/1.jpg: it is a web page", "1 readable, 1 bad", "with --sheet"}) {
    EXPECT_THAT(finished.out, HasSubstr(problem));
  }
  EXPECT_EQ((finished.out + finished.err).find('\x1b'), std::string::npos);
  EXPECT_THAT(finished.last_error_line(), HasSubstr("5 problems"));
}

TEST_F(DataCommand, NeedsTrainingPicturesButNoValidation) {
  const Finished without_training = check();
  EXPECT_EQ(without_training.status, 2);
  EXPECT_THAT(without_training.last_error_line(), HasSubstr("DATA/train/CLASS"));
  add("train/cat/1.jpg");
  const Finished without_validation = check();
  EXPECT_EQ(without_validation.status, 0);
  EXPECT_THAT(without_validation.out, HasSubstr("--no-validate"));
}

}  // namespace
}  // namespace lockstep::testing
