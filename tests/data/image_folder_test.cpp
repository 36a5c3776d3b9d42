#include "lockstep/data/image_folder.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include "lockstep/data/loader.h"

#include "data/sample_pictures.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using data::OnBadPicture;
using Names = std::vector<std::string>;
using Indices = std::vector<int64_t>;

class ImageFolder : public ::testing::Test {
 protected:
  /// A file with "bad" in its name is empty.
  void add(const Names& files) const {
    const std::string picture = read_file(pictures_folder / "baseline.jpg");
    for (const std::string& file : files) {
      write_file(train / file, file.find("bad") == std::string::npos ? picture : "");
    }
  }

  /// "LABEL PATH" for each sample.
  std::string listing(const data::ImageFolderOptions& options = {}) const {
    const data::ImageFolder set(train, options);
    std::string text;
    for (int64_t i = 0; i < set.size(); ++i) {
      text += (i == 0 ? "" : ", ") + std::to_string(set.label(i)) + " " + set.relative_path(i);
    }
    return text;
  }

  TempFolder root;
  fs::path train = root / "train";
};

std::vector<data::Batch> load(const data::Dataset& set, const data::LoaderOptions& options) {
  const data::ValidationSampler in_order(set.size());
  data::Loader loader(set, in_order, options);
  std::vector<data::Batch> batches;
  for (const data::Batch& batch : loader.epoch(3)) batches.push_back(batch);
  return batches;
}

TEST_F(ImageFolder, FindsTheSplits) {
  EXPECT_REFUSED(data::find_split(root.path(), data::Split::train), train.string(), "CLASS");
  EXPECT_REFUSED(data::find_split(root.path(), data::Split::test), "/valid, ", "/test;");
  for (const std::string name : {"train", "test", "validation", "valid", "val"}) {
    fs::create_directory(root / name);
    const auto split = name == "train" ? data::Split::train : data::Split::test;
    EXPECT_EQ(data::find_split(root.path(), split), root / name);
  }
  fs::remove(root / "val");
  fs::create_symlink("unmounted", root / "val");
  EXPECT_REFUSED(data::find_split(root.path(), data::Split::test), "val leads to no folder");
}

TEST_F(ImageFolder, HasTorchvisionsOrder) {
  add({"b/9.jpg", "b/10.jpg", "b/Z.jpg", "b/a/x/1.jpg", "b/a-b/1.jpg", "b/a/1.jpg", "é/1.jpg",
       "C/dir.jpg/1.jpg"});
  EXPECT_EQ(data::class_folders(train), (Names{"C", "b", "é"}));
  EXPECT_EQ(listing(),
            "0 C/dir.jpg/1.jpg, 1 b/10.jpg, 1 b/9.jpg, 1 b/Z.jpg, 1 b/a/1.jpg, 1 b/a-b/1.jpg, "
            "1 b/a/x/1.jpg, 2 é/1.jpg");
  const data::ImageFolder set(train);
  EXPECT_EQ(set.get(7).label, 2);
  EXPECT_EQ(levels_off(set.get(7).image, data::read_picture(pictures_folder / "baseline.jpg")), 0);
  EXPECT_REFUSED(set.get(8), "no sample 8");
}

TEST_F(ImageFolder, TakesEveryExtensionInAnyCaseAndNoLitter) {
  add({"a/1.JPG", "a/1.Jpeg", "a/1.png", "a/1.PPM", "a/1.bmp", "a/1.pgm", "a/1.tif", "a/1.TIFF",
       "a/1.WebP"});
  add({"a/1.txt", "a/1.jp", "a/1.", "a/jpg", "a/._1.jpg", "a/Thumbs.db", "a/__MACOSX/1.jpg",
       "a/.ipynb_checkpoints/1.jpg", ".ipynb_checkpoints/1.jpg", "__MACOSX/a/1.jpg", "loose.jpg"});
  const data::ImageFolder set(train);
  EXPECT_EQ(set.size(), 9);
  EXPECT_EQ(set.class_names(), Names{"a"});
}

TEST_F(ImageFolder, LabelsFollowTheGivenClasses) {
  add({"b/1.jpg", "d/1.jpg"});
  fs::create_directory(train / "c");
  EXPECT_EQ(listing({.classes = {"d", "a", "b", "c"}}), "2 b/1.jpg, 0 d/1.jpg");
  EXPECT_REFUSED(listing({.classes = {"a", "b", "c"}}), "unknown class 'd'");
  EXPECT_REFUSED(listing({.classes = {"b", "b"}}), "'b' is given twice");
}

TEST_F(ImageFolder, ASubsetHasTheChosenSamples) {
  add({"a/1.jpg", "b/1.jpg", "b/2.jpg"});
  const data::ImageFolder all(train);
  const data::ImageFolder part = all.subset({2, 0, 1}).subset({0, 0, 1});
  ASSERT_EQ(part.size(), 3);
  EXPECT_EQ(part.relative_path(1), "b/2.jpg");
  EXPECT_EQ(part.get(2).label, 0);
  EXPECT_NE(part.content_fingerprint(), all.content_fingerprint());
  EXPECT_EQ(all.subset({0, 1, 2}).content_fingerprint(), all.content_fingerprint());
  EXPECT_THROW(all.subset({3}), Error);
}

TEST_F(ImageFolder, NamesAnEmptyClassAndAWrongLayout) {
  EXPECT_REFUSED(listing(), "cannot read the folder", train.string());
  add({"loose.jpg"});
  EXPECT_REFUSED(listing(), "no class folders");
  add({"a/1.jpg", "b\n/notes.txt"});
  EXPECT_REFUSED(listing(), R"(no pictures of the class 'b\x0a')", ".webp");
}

TEST_F(ImageFolder, FollowsLinksWithoutLooping) {
  add({"a/1.jpg", "../elsewhere/2.jpg"});
  fs::create_symlink("../elsewhere", train / "b");
  fs::create_symlink("1.jpg", train / "a/same.jpg");
  fs::create_symlink(".", train / "self");
  fs::create_symlink(".", train / "a/self");
  fs::create_symlink("..", train / "a/split");
  fs::create_symlink("../..", train / "a/data");
  EXPECT_EQ(listing(), "0 a/1.jpg, 0 a/same.jpg, 1 b/2.jpg");
  fs::remove_all(root / "elsewhere");
  EXPECT_REFUSED(listing(), "train/b leads nowhere");
}

TEST_F(ImageFolder, APipeAndADanglingLinkAreBadPictures) {
  add({"a/1.jpg", "b/1.jpg"});
  ASSERT_EQ(mkfifo((train / "a/2.jpg").c_str(), 0600), 0);
  fs::create_symlink("gone", train / "a/3.jpg");
  EXPECT_EQ(listing(), "0 a/1.jpg, 0 a/2.jpg, 0 a/3.jpg, 1 b/1.jpg");
  EXPECT_THROW(data::ImageFolder(train).get(1), data::BadPicture);
  EXPECT_THROW(data::ImageFolder(train).get(2), data::BadPicture);
}

TEST_F(ImageFolder, NamesItsSamplesAndHashesClassesPathsAndTheStartsOfFiles) {
  write_file(train / "a/0.jpg", "first");
  write_file(train / "b/1.jpg", std::string(20'000, 'x'));
  const data::ImageFolder set(train);
  EXPECT_EQ(set.sample_path(1), (train / "b/1.jpg").string());
  EXPECT_EQ(set.sample_name(1), "train/b/1.jpg");
  EXPECT_EQ(set.content_fingerprint(),
            "762098167a1b4609f1ae3a38da46a55f810ecfb2399c75e714ee123748653bbe");
}

TEST_F(ImageFolder, TheLoaderStopsReplacesOrLeavesOutBadPictures) {
  add({"a/0.jpg", "a/1bad.jpg", "a/2bad.jpg", "a/3bad.jpg", "b/4.jpg", "b/5bad.jpg"});
  const data::ImageFolder set(train);
  data::LoaderOptions options{.batch_size = 2, .transform = data::random_resized_crop(4)};
  EXPECT_THROW(load(set, options), data::BadPicture);

  options.on_bad_picture = OnBadPicture::leave_out;
  const auto shorter = load(set, options);
  ASSERT_EQ(shorter.size(), 3);
  EXPECT_EQ(shorter[0].images.shape(), (Shape{1, 3, 4, 4}));
  EXPECT_EQ(shorter[1].indices, Indices{});
  EXPECT_EQ(shorter[1].labels.numel(), 0);
  ASSERT_EQ(shorter[1].skipped.size(), 2);
  EXPECT_EQ(shorter[1].skipped[1].index, 3);
  EXPECT_EQ(shorter[1].skipped[1].cause, error_from([&] { set.get(3); }));
  EXPECT_EQ(shorter[2].labels.to_vector<int64_t>(), Indices{1});

  options.on_bad_picture = OnBadPicture::replace;
  const auto full = load(set, options);
  EXPECT_EQ(full[0].indices, (Indices{0, 4}));
  EXPECT_EQ(full[0].skipped.size(), 3);
  EXPECT_EQ(full[2].indices, (Indices{4, 0}));
  EXPECT_EQ(full[2].labels.to_vector<int64_t>(), (Indices{1, 0}));
  EXPECT_EQ(full[0].images.select(0, 1).to_vector(), shorter[2].images.to_vector());

  for (const char* file : {"a/0.jpg", "b/4.jpg"}) write_file(train / file, "");
  EXPECT_REFUSED(load(set, options), "none of the 6 pictures", "is empty");
}

TEST_F(ImageFolder, DecodingOnlyTheCropChangesNeitherPixelsNorRefusals) {
  int count = 0;
  for (const fs::path& file : readable_pictures()) {
    const std::string bytes = read_file(file);
    if (!bytes.starts_with("\xff\xd8")) continue;
    const auto put = [&](const std::string& contents) {
      write_file(train / "a" / (std::to_string(count++) + ".jpg"), contents);
    };
    for (int copy = 0; copy < 12; ++copy) put(bytes);
    put(bytes.substr(0, bytes.size() - 3));
    put(bytes.substr(0, bytes.size() - 40) + "\xff\xd9");
    put(bytes.substr(0, bytes.size() - 3) + "\xff\xd8\xff\xd9");
  }
  const data::ImageFolder set(train, {.pictures = {.exif_orientation = true}});
  for (const data::Transform& transform :
       {data::random_resized_crop(9, {0.001, 0.5}),
        data::compose({data::resize(30), data::center_crop(9), data::random_horizontal_flip()})}) {
    data::LoaderOptions options{
        .batch_size = count, .transform = transform, .on_bad_picture = OnBadPicture::leave_out};
    const data::Batch in_part = load(set, options).at(0);
    options.transform = [&](const Tensor& picture, Rng& rng) { return transform(picture, rng); };
    const data::Batch whole = load(set, options).at(0);
    EXPECT_FALSE(whole.skipped.empty());
    EXPECT_EQ(in_part.indices, whole.indices);
    EXPECT_TRUE(in_part.images.to_vector() == whole.images.to_vector());
  }
}

}  // namespace
}  // namespace lockstep::testing
