#include "lockstep/data/download.h"

#include <cstdlib>
#include <future>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lockstep/data/cifar.h"
#include "lockstep/data/mnist.h"
#include "lockstep/internal/digest.h"

#include "data/fixtures.h"
#include "data/http_server.h"
#include "download/download_entry.h"
#include "download/file_lock.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using data::DatasetName;
using data::Split;
using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::StartsWith;

std::string md5_of(const std::string& bytes) {
  internal::Digest sum(internal::Digest::Kind::md5);
  sum.add(bytes);
  return sum.finish();
}

/// A small MNIST, published on a loopback server.
class Download : public ::testing::Test {
 protected:
  Download() {
    unsetenv("LOCKSTEP_DATA_MIRROR");
    for (const auto& file : mnist_files(train, "t10k")) files.push_back(file);
    for (const auto& [name, bytes] : files) entry.files.push_back({name, md5_of(bytes)});
    serve_under("/origin/");
  }
  ~Download() override { unsetenv("LOCKSTEP_DATA_MIRROR"); }

  void serve_under(const std::string& path) {
    for (const auto& [name, bytes] : files) server.serve(path + name, HttpReply::ok(bytes));
  }
  void download(const data::DownloadOptions& options = {}) const {
    data::download_entry(DatasetName::mnist, entry, root.path(), options);
  }
  bool has_the_data() const { return holds(data::Mnist(root.path(), Split::train), train); }

  /// The error that follows if the server gives this reply for the first file.
  std::string error_after(const HttpReply& reply, const data::DownloadOptions& options = {}) {
    server.serve("/origin/" + files[0].first, reply);
    std::string message = error_from<InputError>([&] { download(options); });
    for (const auto& left_behind : fs::directory_iterator(root / "mnist")) {
      EXPECT_THAT(left_behind.path().filename(), AnyOf(".lock", "." + files[0].first + ".part"));
    }
    return message;
  }

  const TempFolder root;
  HttpServer server;
  const Pictures train = random_mnist(40);
  NamedFiles files = mnist_files(train);
  data::CatalogEntry entry{
      .title = "MNIST", .address = server.address() + "/origin", .folder = "mnist"};
};

TEST(Md5, GivesTheKnownDigest) {
  EXPECT_EQ(md5_of("abc"), "900150983cd24fb0d6963f7d28e17f72");
}

TEST_F(Download, FetchesOnceAndReports) {
  std::vector<std::string> lines;
  download({.on_progress = [&](const std::string& line) { lines.push_back(line); }});
  download();
  EXPECT_TRUE(has_the_data());
  EXPECT_THAT(server.requests(), SizeIs(4));
  EXPECT_THAT(lines, Contains("downloading " + entry.address + "/" + files[0].first));
}

TEST_F(Download, DoesNothingIfUsableDataIsThere) {
  write_files(root / "MNIST/raw", files);
  write_file(root / "cifar-100-binary.tar.gz",
             gzip(tar({{"train.bin", cifar_binary(random_cifar(1), 2)},
                       {"test.bin", cifar_binary(random_cifar(1), 2)}})));
  data::download(DatasetName::mnist, root.path(), {.mirror = server.address()});
  data::download(DatasetName::cifar100, root.path(), {.mirror = server.address()});
  EXPECT_THAT(server.requests(), IsEmpty());
  EXPECT_FALSE(fs::exists(root / "mnist"));
}

TEST_F(Download, DoesNotMistakeFashionMnistForMnist) {
  write_files(root / "FashionMNIST/raw", files);
  download();
  EXPECT_THAT(server.requests(), SizeIs(4));
}

TEST_F(Download, PutsEachSetWhereItsReaderFindsIt) {
  const Pictures pictures = random_cifar(2);
  const std::string archive = gzip(tar({{"test_batch.bin", cifar_binary(pictures)}}));
  data::CatalogEntry cifar = data::catalog(DatasetName::cifar10);
  cifar.address = server.address();
  cifar.files.at(0).md5 = md5_of(archive);
  server.serve("/cifar-10-binary.tar.gz", HttpReply::ok(archive));
  data::download_entry(DatasetName::cifar10, cifar, root.path(), {});
  EXPECT_TRUE(holds(data::Cifar10(root.path(), Split::test), pictures));

  for (const DatasetName name : {DatasetName::mnist, DatasetName::fashion_mnist,
                                 DatasetName::cifar10, DatasetName::cifar100}) {
    EXPECT_EQ(data::named_for(name, data::catalog(name).folder), data::NamedFor::wanted);
  }
}

TEST_F(Download, ReplacesADamagedFileButKeepsIt) {
  write_files(root / "mnist", files);
  write_file(root / "mnist" / files[1].first, error_page);
  download();
  EXPECT_TRUE(has_the_data());
  EXPECT_THAT(server.requests(), SizeIs(1));
  EXPECT_EQ(read_file(root / "mnist" / (files[1].first + ".replaced")), error_page);
}

TEST_F(Download, FollowsRedirects) {
  serve_under("/moved/");
  server.serve("/origin/" + files[0].first, HttpReply::redirect("/moved/" + files[0].first));
  download();
  EXPECT_TRUE(has_the_data());
}

TEST_F(Download, FetchesOnceWhenAllRanksStartTogether) {
  std::vector<std::future<bool>> ranks(6);
  for (auto& rank : ranks) {
    rank = std::async(std::launch::async, [this] {
      download();
      return has_the_data();
    });
  }
  for (auto& rank : ranks) EXPECT_TRUE(rank.get());
  EXPECT_THAT(server.requests(), SizeIs(4));
}

TEST_F(Download, GivesUpOnALockThatIsNeverReleased) {
  fs::create_directories(root / "mnist");
  const data::FileLock held(root / "mnist/.lock", 0ms, [] {});
  std::string said;
  const data::DownloadOptions options{.on_progress = [&](const std::string& line) { said = line; },
                                      .lock_timeout = 50ms};
  EXPECT_THAT(error_from([&] { download(options); }), HasSubstr("another process still holds"));
  EXPECT_THAT(said, HasSubstr("waiting"));
}

TEST_F(Download, GivesNoFileItsNameAfterAFailedTransfer) {
  const std::string whole = HttpReply::ok(files[0].second).bytes;
  const std::string names_the_file = "cannot download " + entry.address + "/" + files[0].first;
  EXPECT_THAT(error_after(HttpReply::ok(std::string(error_page))),
              AllOf(StartsWith(names_the_file), HasSubstr("should be " + entry.files[0].md5)));
  EXPECT_THAT(error_after(HttpReply::redirect("/gone")), HasSubstr("404"));
  EXPECT_THAT(error_after(HttpReply::redirect("/origin/" + files[0].first)),
              HasSubstr("redirects"));
  EXPECT_THAT(error_after({whole.substr(0, 1000)}, {.stall_timeout = 100ms}),
              StartsWith(names_the_file));
  EXPECT_THAT(error_after({whole.substr(0, 1000), true}, {.stall_timeout = 100ms}),
              HasSubstr("sent nothing"));
  EXPECT_THAT(error_after({"", true}, {.stall_timeout = 100ms}), HasSubstr("sent nothing"));
}

TEST_F(Download, FallsThroughToTheCatalogsMirrors) {
  entry.mirrors = {entry.address};
  entry.address = server.address() + "/gone";
  download();
  EXPECT_TRUE(has_the_data());
}

TEST_F(Download, TakesAMirrorFromTheEnvironment) {
  serve_under("/mirror/mnist/");
  setenv("LOCKSTEP_DATA_MIRROR", (server.address() + "/mirror/").c_str(), 1);
  download();
  EXPECT_TRUE(has_the_data());
  EXPECT_THAT(server.requests(), Each(StartsWith("/mirror/")));
}

TEST_F(Download, PrefersTheMirrorOption) {
  serve_under("/option/");
  setenv("LOCKSTEP_DATA_MIRROR", (server.address() + "/environment").c_str(), 1);
  download({.mirror = server.address() + "/option"});
  EXPECT_THAT(server.requests(), AllOf(SizeIs(4), Each(StartsWith("/option/"))));
}

TEST_F(Download, NamesBothPlacesTriedOnAMirror) {
  EXPECT_THAT(error_from<InputError>([&] { download({.mirror = server.address() + "/empty"}); }),
              AllOf(HasSubstr("/empty/train-images"), HasSubstr("/empty/mnist/train-images")));
}

TEST_F(Download, NamesARootThatCannotBeCreated) {
  write_file(root / "mnist", "a file");
  EXPECT_THAT(error_from<InputError>([&] { download(); }), HasSubstr("cannot create"));
}

}  // namespace
}  // namespace lockstep::testing
