#include "lockstep/data/mnist.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "data/fixtures.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::testing {
namespace {

using data::FashionMnist;
using data::Mnist;
using data::Split;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

template <typename Set = Mnist>
std::string error_in(const std::filesystem::path& root) {
  return error_from<InputError>([&] { Set(root, Split::train); });
}

TEST(Mnist, ReadsEachSplit) {
  const TempFolder root;
  // Enough for memory to be given back on the way.
  const Pictures train = random_mnist(2500, 1);
  const Pictures test = random_mnist(1, 2);
  write_files(root.path(), mnist_files(train));
  write_files(root.path(), mnist_files(test, "t10k"));
  EXPECT_TRUE(holds(Mnist(root.path(), Split::train), train));
  EXPECT_TRUE(holds(Mnist(root.path(), Split::test), test));
  EXPECT_EQ(Mnist(root.path(), Split::test).class_names().at(7), "7");
  EXPECT_EQ(FashionMnist(root.path(), Split::test).class_names().at(7), "Sneaker");
}

TEST(Mnist, TakesAnEmptySet) {
  const TempFolder root;
  write_files(root.path(), mnist_files(random_mnist(0)));
  EXPECT_EQ(Mnist(root.path(), Split::train).size(), 0);
}

TEST(Mnist, TakesEverySpellingGzippedOrNot) {
  const Pictures pictures = random_mnist(3);
  const NamedFiles spellings{{"train-images-idx3-ubyte", "train-labels-idx1-ubyte"},
                             {"train-images.idx3-ubyte", "train-labels.idx1-ubyte.gz"},
                             {"train-images.idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"},
                             {"train-images-idx3-ubyte/train-images.idx3-ubyte",
                              "train-labels-idx1-ubyte/train-labels-idx1-ubyte"}};
  for (const auto& [images, labels] : spellings) {
    for (const bool gzipped : {false, true}) {
      const TempFolder root;
      write_file(root / images, gzipped ? gzip(idx_images(pictures)) : idx_images(pictures));
      write_file(root / labels, gzipped ? gzip(idx_labels(pictures)) : idx_labels(pictures));
      EXPECT_TRUE(holds(Mnist(root.path(), Split::train), pictures)) << images;
    }
  }
}

TEST(Mnist, LooksThreeFoldersDownAndSurvivesALoop) {
  const TempFolder root;
  const Pictures pictures = random_mnist(2);
  write_files(root / "a/b/c/d", mnist_files(pictures));
  std::filesystem::create_directory_symlink(".", root / "a/again");
  EXPECT_TRUE(holds(Mnist(root / "a", Split::train), pictures));
  EXPECT_THAT(error_in(root.path()), HasSubstr("MNIST not found"));
}

TEST(Mnist, AndFashionMnistEachFindTheirOwn) {
  const Pictures digits = random_mnist(2, 1);
  const Pictures clothes = random_mnist(2, 2);
  const NamedFiles layouts{{"MNIST/raw", "FashionMNIST/raw"},
                           {"mnist", "fashion-mnist"},
                           {"raw", "F_MNIST"},
                           {"mnist/digits", "mnist/fashion"},
                           {"x/y/mnist", "x/y/fashion_mnist"}};
  for (const auto& [digits_folder, clothes_folder] : layouts) {
    const TempFolder root;
    write_files(root / digits_folder, mnist_files(digits));
    write_files(root / clothes_folder, mnist_files(clothes));
    write_files(root / "KMNIST/raw", mnist_files(random_mnist(2, 3)));
    EXPECT_TRUE(holds(Mnist(root.path(), Split::train), digits)) << digits_folder;
    EXPECT_TRUE(holds(FashionMnist(root.path(), Split::train), clothes)) << clothes_folder;
  }
}

TEST(Mnist, NeverTakesTheOthersFolderUnlessPointedAtIt) {
  const TempFolder root;
  const Pictures pictures = random_mnist(2);
  write_files(root / "one/FashionMNIST/raw", mnist_files(pictures));
  write_files(root / "two/mnist", mnist_files(pictures));
  EXPECT_THAT(error_in(root / "one"),
              HasSubstr("passed over " + (root / "one/FashionMNIST").string()));
  EXPECT_THAT(error_in<FashionMnist>(root / "two"), HasSubstr("passed over"));
  EXPECT_TRUE(holds(FashionMnist(root / "two/mnist", Split::train), pictures));
}

TEST(Mnist, SaysWhereItLookedAndHowToGetTheData) {
  const TempFolder root;
  EXPECT_THAT(error_in(root / "absent"),
              AllOf(HasSubstr("train-images-idx3-ubyte"), HasSubstr((root / "absent").string()),
                    HasSubstr("No such file"), HasSubstr("--download"), Not(HasSubstr("\n"))));
  EXPECT_THAT(error_in<FashionMnist>(root.path()), HasSubstr("dataset-fashion-mnist"));
  write_file(root / "raw/train-images-idx3-ubyte", idx_images(random_mnist(1)));
  EXPECT_THAT(error_in(root.path()), HasSubstr("but no train-labels-idx1-ubyte beside it"));
}

TEST(Mnist, NamesABadFileAndTheCause) {
  const Pictures pictures = random_mnist(4);
  const std::string images = idx_images(pictures);
  const std::string packed = gzip(images);
  std::string wrong_checksum = packed;
  wrong_checksum[packed.size() - 6] ^= 1;
  const NamedFiles cases{{"error page", std::string(error_page)},
                         {"error page", gzip(std::string(error_page))},
                         {"is empty", ""},
                         {"cut short in its header", images.substr(0, 10)},
                         {"cut short: 4 records take 3152 bytes", images.substr(0, 3000)},
                         {"cut short: 4 records take 3152 bytes", gzip(images.substr(0, 3000))},
                         {"gzip data ends early", packed.substr(0, 2000)},
                         {"gzip data ends early", packed.substr(0, packed.size() - 3)},
                         {"gzip data is damaged", wrong_checksum},
                         {"goes on after the 4 records", images + "x"},
                         {"goes on after the 4 records", gzip(images + "x")},
                         {"not an IDX file of images", idx_labels(pictures)},
                         {"pictures of 14 x 56", idx_header({4, 14, 56}) + pictures.pixels},
                         {"counts 3 images", idx_images(pictures.slice(0, 3))}};
  for (const auto& [cause, bytes] : cases) {
    const TempFolder root;
    write_files(root.path(), mnist_files(pictures));
    write_file(root / "train-images-idx3-ubyte.gz", bytes);
    EXPECT_THAT(error_in(root.path()),
                AllOf(HasSubstr((root / "train-images-idx3-ubyte.gz: ").string()), HasSubstr(cause),
                      Not(HasSubstr("\n"))));
  }
}

TEST(Mnist, NamesALabelOutOfRange) {
  const TempFolder root;
  Pictures pictures = random_mnist(4);
  pictures.labels[2] = 10;
  write_files(root.path(), mnist_files(pictures));
  EXPECT_THAT(error_in(root.path()), HasSubstr("labels-idx1-ubyte.gz: record 2 has label 10"));
}

TEST(Mnist, DoesNotAllocateWhatAHeaderClaims) {
  const TempFolder root;
  write_files(root.path(), {{"train-images-idx3-ubyte", gzip(idx_header({0xffffffff, 28, 28}))},
                            {"train-labels-idx1-ubyte", gzip(idx_header({0xffffffff}))}});
  EXPECT_THAT(error_in(root.path()), HasSubstr("cut short: 4294967295 records"));
}

}  // namespace
}  // namespace lockstep::testing
