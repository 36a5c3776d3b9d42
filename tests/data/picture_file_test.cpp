#include "lockstep/data/picture_file.h"

#include <sstream>

#include <gtest/gtest.h>
#include <sys/stat.h>

#include "data/sample_pictures.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using data::read_picture;

TEST(PictureFile, EveryCaseGivesItsPictureOrIsRefused) {
  std::istringstream table(read_file(pictures_folder / "cases.tsv"));
  std::string line;
  std::getline(table, line);
  int rows = 0;
  for (; std::getline(table, line); ++rows) {
    SCOPED_TRACE(line);
    std::string file;
    std::string expected;
    int most_levels_off = 0;
    std::istringstream(line) >> file >> expected >> most_levels_off;
    if (expected == "refuse") {
      std::string cause = file == "empty.jpg" ? "the file is empty" : "cut short";
      if (file == "web-page.jpg") cause = "web page";
      EXPECT_REFUSED(read_picture(pictures_folder / file), "cannot read the picture", file, cause);
    } else {
      EXPECT_LE(levels_off(read_picture(pictures_folder / file),
                           read_picture(pictures_folder / expected)),
                most_levels_off);
    }
  }
  EXPECT_EQ(rows, 20);
}

TEST(PictureFile, OtherDepthsSubsamplingsAndContainersGiveWhatPillowGives) {
  const std::vector<fs::path> files = pictures_in("kinds");
  EXPECT_EQ(files.size(), 46);
  for (const fs::path& file : files) {
    EXPECT_LE(levels_off(read_picture(file, {.exif_orientation = true}),
                         read_picture(file.string() + ".expected")),
              1)
        << file;
  }
}

TEST(PictureFile, TurnsAPhotoOnlyIfAsked) {
  const fs::path file = pictures_folder / "exif-rotated.jpg";
  const Tensor stored = read_picture(file);
  const Tensor turned = read_picture(file, {.exif_orientation = true}).transpose(1, 2);
  ASSERT_EQ(turned.shape(), stored.shape());
  for (int64_t y = 0; y < stored.size(1); ++y) {
    EXPECT_EQ(levels_off(turned.select(1, y), stored.select(1, stored.size(1) - 1 - y)), 0);
  }
}

/// Nothing, if the file is refused.
Tensor try_to_read(const fs::path& path, std::string_view bytes) {
  fs::remove(path);
  write_file(path, bytes);
  try {
    return read_picture(path);
  } catch (const data::BadPicture&) {
    return {};
  }
}

TEST(PictureFile, ACutFileIsRefusedOrLostNoPixelAndNoDamageMakesADecoderPrint) {
  const TempFolder folder;
  Rng rng(1);
  ::testing::internal::CaptureStderr();
  for (const fs::path& file : readable_pictures()) {
    const std::string bytes = read_file(file);
    const Tensor whole = read_picture(file);
    for (size_t lost = 1; lost < bytes.size(); lost += 1 + lost / 4) {
      for (const size_t kept : {lost, bytes.size() - lost}) {
        const Tensor rest = try_to_read(folder / "cut", bytes.substr(0, kept));
        EXPECT_TRUE(!rest.defined() || levels_off(rest, whole) == 0) << file << " at " << kept;
      }
    }
    for (int attempt = 0; attempt < 8; ++attempt) {
      std::string damaged = bytes;
      char& byte = damaged[rng.below(std::ssize(bytes))];
      byte = static_cast<char>(byte ^ 1 << rng.below(8));
      try_to_read(folder / "damaged", damaged);
    }
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(PictureFile, RefusesTooManyPixelsFromTheHeader) {
  const TempFolder folder;
  std::string jpeg = read_file(pictures_folder / "baseline.jpg");
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "N N ");  // 20000 is 0x4e20.
  std::string bmp = read_file(pictures_folder / "picture.bmp");
  bmp.replace(18, 8, " N\0\0 N\0\0"s);
  const std::string png =
      "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0N \0\0N \x08\x02\0\0\0\x6c\x12\xd1\x6e\0\0\0\0IDAT"s;
  for (const std::string& bytes : {jpeg, bmp, png, "P6 20000 20000 255\n"s}) {
    write_file(folder / "huge.jpg", bytes);
    EXPECT_REFUSED(read_picture(folder / "huge.jpg"), "20000 x 20000", "limit of 268435456 pixels");
  }
  write_file(folder / "camera.ppm", "P6 16320 12240 255\n");
  EXPECT_REFUSED(read_picture(folder / "camera.ppm"), "cut short");
}

TEST(PictureFile, NamesWhatIsNoPicture) {
  const TempFolder folder;
  ASSERT_EQ(mkfifo((folder / "pipe.jpg").c_str(), 0600), 0);
  EXPECT_REFUSED(read_picture(folder / "pipe.jpg"), "pipe.jpg: it is not a regular file");
  fs::create_symlink("gone", folder / "link.jpg");
  EXPECT_REFUSED(read_picture(folder / "link.jpg"), "link to a file that does not exist");
  EXPECT_REFUSED(read_picture(folder / "a\n\x1b.jpg"), R"(a\x0a\x1b.jpg: No such file)");
  write_file(folder / "phone.jpg", "\0\0\0\x18"s + "ftypheic");
  EXPECT_REFUSED(read_picture(folder / "phone.jpg"), "HEIC", "convert it");
}

}  // namespace
}  // namespace lockstep::testing
