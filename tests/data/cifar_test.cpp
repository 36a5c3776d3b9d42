#include "lockstep/data/cifar.h"

#include <algorithm>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "data/fixtures.h"
#include "data/pickles.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::testing {
namespace {

using data::Cifar10;
using data::Cifar100;
using data::Split;
using ::testing::AllOf;
using ::testing::HasSubstr;

class Cifar : public ::testing::Test {
 protected:
  /// In the shuffled order that the published archives have.
  NamedFiles cifar10_files(bool python = false) const {
    const auto file = [&](const std::string& name, const Pictures& pictures) {
      return python ? std::pair("cifar-10-batches-py/" + name, cifar_pickle(pictures))
                    : std::pair("cifar-10-batches-bin/" + name + ".bin", cifar_binary(pictures));
    };
    return {file("data_batch_4", train.slice(6, 1)), file("test_batch", test),
            file("data_batch_3", train.slice(4, 2)), file("data_batch_2", train.slice(3, 1)),
            file("data_batch_5", train.slice(7, 2)), file("data_batch_1", train.slice(0, 3))};
  }

  NamedFiles cifar100_files() const {
    return {{"cifar-100-binary/train.bin", cifar_binary(hundred, 2)},
            {"cifar-100-binary/test.bin", cifar_binary(hundred.slice(1, 2), 2)}};
  }

  bool holds_cifar10(const std::filesystem::path& path) const {
    return holds(Cifar10(path, Split::train), train) && holds(Cifar10(path, Split::test), test);
  }

  static std::string error_in(const std::filesystem::path& path) {
    return error_from<InputError>([&] { Cifar10(path, Split::train); });
  }

  const TempFolder root;
  const Pictures train = random_cifar(9, 10, 1);
  const Pictures test = random_cifar(2, 10, 2);
  const Pictures hundred = random_cifar(30, 100, 3);
};

TEST_F(Cifar, ReadsTheFolderOfEitherEditionOrOneAboveIt) {
  write_files(root / "binary", cifar10_files());
  write_files(root / "python", cifar10_files(true));
  for (const char* folder :
       {"binary/cifar-10-batches-bin", "python/cifar-10-batches-py", "binary", "python", "."}) {
    EXPECT_TRUE(holds_cifar10(root / folder)) << folder;
  }
  EXPECT_EQ(Cifar10(root.path(), Split::test).class_names().at(9), "truck");
}

TEST_F(Cifar, ReadsAnArchiveOrAFolderThatHoldsIt) {
  NamedFiles files = cifar10_files();
  files.insert(files.begin(),
               {{"cifar-10-batches-bin/", ""}, {"cifar-10-batches-bin/readme.html", "<p>"}});
  const NamedFiles archives{{"a/cifar-10-binary.tar.gz", gzip(tar(files))},
                            {"b/sets/cifar-10-python.tar.gz", gzip(tar(cifar10_files(true)))},
                            {"c/unpacked-by-a-browser.tar.gz", tar(files)},
                            {"d/download.tgz", gzip(tar(files))}};
  write_files(root.path(), archives);
  write_files(root / "d", {{"backup.tar", tar({{"notes.txt", "hello"}})}, {"broken.tar", "?"}});
  for (const auto& [name, bytes] : archives) {
    EXPECT_TRUE(holds_cifar10(root / name)) << name;
    EXPECT_TRUE(holds_cifar10(root / name.substr(0, 1))) << name;
  }
}

TEST_F(Cifar, HundredReadsTheFineLabelsOfEitherEdition) {
  write_files(root / "binary", cifar100_files());
  write_file(root / "python/cifar-100-python/train",
             cifar_pickle(hundred, {.labels_key = "fine_labels"}));
  EXPECT_TRUE(holds(Cifar100(root / "binary", Split::train), hundred));
  EXPECT_TRUE(holds(Cifar100(root / "binary", Split::test), hundred.slice(1, 2)));
  EXPECT_TRUE(holds(Cifar100(root / "python", Split::train), hundred));

  const std::vector<std::string> names = Cifar100(root / "binary", Split::test).class_names();
  EXPECT_EQ(names.size(), 100);
  EXPECT_TRUE(std::ranges::is_sorted(names));
}

TEST_F(Cifar, TenAndHundredEachFindTheirOwn) {
  write_file(root / "cifar-100-binary.tar.gz", gzip(tar(cifar100_files())));
  EXPECT_THAT(error_in(root.path()), HasSubstr("CIFAR-10 not found"));
  EXPECT_THAT(error_in(root / "cifar-100-binary.tar.gz"), HasSubstr("holds no data_batch_1"));

  write_file(root / "cifar-10-binary.tar.gz", gzip(tar(cifar10_files())));
  write_file(root / "cifar10/train.bin", cifar_binary(train, 2));
  EXPECT_TRUE(holds_cifar10(root.path()));
  EXPECT_TRUE(holds(Cifar100(root.path(), Split::train), hundred));
}

TEST_F(Cifar, HundredPassesOverOtherFilesCalledTrain) {
  write_file(root / "cifar-100-binary.tar.gz", gzip(tar(cifar100_files())));
  write_files(root / "books", {{"train.bin", "tokens"}, {"test", "#!/bin/sh"}});
  EXPECT_TRUE(holds(Cifar100(root.path(), Split::train), hundred));
  EXPECT_TRUE(holds(Cifar100(root.path(), Split::test), hundred.slice(1, 2)));
}

TEST_F(Cifar, TakesAPictureThatLooksLikeText) {
  const Pictures grey{.shape = {3, 32, 32}, .pixels = std::string(3072, 'x'), .labels = {'\t'}};
  write_file(root / "test_batch.bin", cifar_binary(grey));
  EXPECT_TRUE(holds(Cifar10(root.path(), Split::test), grey));
}

TEST_F(Cifar, NamesAMissingBatch) {
  write_files(root.path(), cifar10_files());
  std::filesystem::remove(root / "cifar-10-batches-bin/data_batch_3.bin");
  EXPECT_THAT(error_in(root.path()),
              AllOf(HasSubstr("no data_batch_3 beside it"), HasSubstr("--download")));
}

TEST_F(Cifar, NamesABadBatchAndTheCause) {
  Pictures mislabelled = train;
  mislabelled.labels[4] = 10;
  const NamedFiles cases{{"error page", std::string(error_page)},
                         {"is empty", ""},
                         {"cut short", cifar_binary(train).substr(0, 5000)},
                         {"cut short", gzip(cifar_binary(train).substr(0, 5000))},
                         {"cut short", cifar_pickle(train).substr(0, 5000)},
                         {"record 4 has label 10", cifar_binary(mislabelled)},
                         {"record 4 has label 10", cifar_pickle(mislabelled)}};
  write_files(root.path(), cifar10_files());
  for (const auto& [cause, bytes] : cases) {
    write_file(root / "cifar-10-batches-bin/data_batch_2.bin", bytes);
    EXPECT_THAT(error_in(root.path()), AllOf(HasSubstr("data_batch_2.bin: "), HasSubstr(cause)));
  }
}

TEST_F(Cifar, NamesABadArchiveAndTheCause) {
  const std::string plain = tar(cifar10_files());
  const std::string packed = gzip(plain);
  std::string wrong_checksum = packed;
  wrong_checksum[packed.size() - 6] ^= 1;
  const NamedFiles cases{{"error page", std::string(error_page)},
                         {"is empty", ""},
                         {"cut short", packed.substr(0, packed.size() / 2)},
                         {"cut short", plain.substr(0, plain.size() / 2)},
                         {"gzip data is damaged", wrong_checksum},
                         {"not a tar archive", gzip(train.pixels)},
                         {"data_batch_1.bin in ", tar({{"data_batch_1.bin", "\x01\x02"}})}};
  for (const auto& [cause, bytes] : cases) {
    write_file(root / "cifar-10-binary.tar.gz", bytes);
    EXPECT_THAT(error_in(root.path()),
                AllOf(HasSubstr("cifar-10-binary.tar.gz: "), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace lockstep::testing
