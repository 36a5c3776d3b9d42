#include <chrono>
#include <future>

#include <gmock/gmock.h>

#include "data/http_server.h"
#include "download/fetch.h"
#include "download/file_lock.h"
#include "support/errors.h"
#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;

std::string numbered_lines(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += std::to_string(1'000'000'000 + i).substr(1) + "\n";
  return text;
}

/// A file of 10,000 bytes. The first pause between two tries is a sixtieth of the stall timeout.
class Retry : public ::testing::Test {
 protected:
  void fetch(const std::vector<std::string>& urls) {
    std::vector<data::Server> servers;
    servers.reserve(urls.size());
    for (const std::string& url : urls)
      servers.push_back({{url.starts_with('/') ? server.address() + url : url}});
    const auto check = [this](const std::filesystem::path& file) {
      return exists(file) && read_file(file) == whole ? "" : "it is another file";
    };
    data::fetch(servers, folder / "file", check,
                {.on_progress = [this](const std::string& line) { said.push_back(line); },
                 .stall_timeout = stall_timeout});
    EXPECT_TRUE(read_file(folder / "file") == whole);
    EXPECT_FALSE(exists(part));
  }

  /// Sends at most so many bytes of what is asked for.
  void serve_in_pieces(const std::string& path, size_t bytes) {
    server.serve(path, [this, bytes](const HttpRequest& request) {
      offsets.push_back(request.first_byte());
      return HttpReply::range(whole, request).cut_after(bytes);
    });
  }

  const std::string whole = numbered_lines(1000);
  std::chrono::milliseconds stall_timeout = 4s;
  const TempFolder folder;
  const std::filesystem::path part = folder / ".file.part";
  std::vector<size_t> offsets;
  std::vector<std::string> said;
  HttpServer server;
};

TEST_F(Retry, GoesOnForAsLongAsBytesArrive) {
  stall_timeout = 600ms;
  serve_in_pieces("/a", 100);
  fetch({"/a"});
  ASSERT_THAT(offsets, SizeIs(::testing::Ge(100)));
  EXPECT_EQ(offsets.back(), 9900U);
}

TEST_F(Retry, GoesOnFromAnEarlierProcessOrStartsAgainIfItsBytesAreWrong) {
  serve_in_pieces("/a", whole.size());
  for (const auto& [earlier, expected] : {std::pair(whole.substr(0, 70), std::vector<size_t>{70}),
                                          {whole, {10000}},
                                          {"wrong", {5, 0}},
                                          {whole + "more", {10004, 0}}}) {
    std::filesystem::remove(folder / "file");
    offsets.clear();
    write_file(part, earlier);
    fetch({"/a"});
    EXPECT_EQ(offsets, expected);
  }
}

TEST_F(Retry, TakesTheWholeFileFromAServerWithoutRanges) {
  write_file(part, whole.substr(0, 70));
  server.serve("/a", HttpReply::ok(whole));
  fetch({"/a"});

  std::filesystem::remove(folder / "file");
  server.serve("/a", HttpReply::ok(whole).cut_after(500));
  EXPECT_REFUSED(fetch({"/a"}), "cannot download");
}

TEST_F(Retry, BacksOffAndThenGivesUpButKeepsWhatCame) {
  write_file(part, whole.substr(0, 70));
  server.serve("/a", HttpReply::error(503));
  EXPECT_REFUSED(fetch({"/a"}), "503", "will go on from what has arrived");
  EXPECT_THAT(server.requests(), SizeIs(::testing::AllOf(::testing::Ge(3), ::testing::Le(7))));
  EXPECT_EQ(read_file(part), whole.substr(0, 70));
}

TEST_F(Retry, WaitsAsLongAsTheServerAsks) {
  stall_timeout = 2s;
  std::vector<std::chrono::steady_clock::time_point> times;
  server.serve("/a", [&](const HttpRequest& /*request*/) {
    times.push_back(std::chrono::steady_clock::now());
    return times.size() <= 4 ? HttpReply::error(429, "Retry-After: 1") : HttpReply::ok(whole);
  });
  fetch({"/a"});
  ASSERT_THAT(times, SizeIs(5));
  EXPECT_GE(times[1] - times[0], 1s);

  std::filesystem::remove(folder / "file");
  server.serve("/a", HttpReply::error(429, "Retry-After: 3600"));
  EXPECT_REFUSED(fetch({"/a"}), "429", "asks to wait 3600 s");
}

TEST_F(Retry, FallsThroughToAMirrorWithWhatItHas) {
  server.serve("/portal", HttpReply::ok("<html>Please sign in</html>"));
  server.serve("/broken", HttpReply::ok(whole).cut_after(300));
  serve_in_pieces("/mirror", whole.size());
  const std::string dead = "http://127.0.0.1:" + std::to_string(free_port());
  fetch({dead, "/missing", "/portal", "/broken", "/mirror"});
  EXPECT_THAT(server.requests(), ElementsAre("/missing", "/portal", "/broken", "/mirror"));
  EXPECT_THAT(offsets, ElementsAre(300));
}

TEST_F(Retry, GivesUpNothingForAServerWithoutRanges) {
  write_file(part, whole.substr(0, 70));
  server.serve("/portal", HttpReply::ok("<html>Please sign in</html>"));
  server.serve("/a", [this](const HttpRequest& request) {
    offsets.push_back(request.first_byte());
    return offsets.size() < 4 ? HttpReply::error(503) : HttpReply::range(whole, request);
  });
  fetch({"/portal", "/a"});
  EXPECT_THAT(offsets, ElementsAre(70, 70, 70, 70));
}

TEST_F(Retry, GivesUpNothingForOneStrayPage) {
  write_file(part, whole.substr(0, 70));
  server.serve("/a", [this](const HttpRequest& request) {
    offsets.push_back(request.first_byte());
    return offsets.size() == 1 ? HttpReply::ok("<html>") : HttpReply::range(whole, request);
  });
  fetch({"/a"});
  EXPECT_THAT(offsets, ElementsAre(70, 70));
}

TEST_F(Retry, IsNotRepeatedByThoseWhoWaitedForIt) {
  std::promise<void> is_waiting;
  std::future<std::string> waiter;
  const auto wait = [&] {
    const data::DownloadOptions options{
        .on_progress = [&](const auto&) { is_waiting.set_value(); }};
    return error_from([&] { data::download_under_lock(folder.path(), "", options, [] {}); });
  };
  const auto fail = [&] {
    waiter = std::async(std::launch::async, wait);
    is_waiting.get_future().wait();
    throw InputError("no route");
  };
  EXPECT_REFUSED(data::download_under_lock(folder.path(), "", {}, fail), "no route");
  EXPECT_EQ(waiter.get(), "no route");
  EXPECT_NO_THROW(data::download_under_lock(folder.path(), "", {}, [] {}));
}

TEST_F(Retry, LeavesASlowServerOnlyForAnother) {
  server.serve("/slow", [this](const HttpRequest& request) {
    HttpReply reply = HttpReply::range(whole, request);
    reply.bytes_per_second = 2000;
    return reply;
  });
  serve_in_pieces("/mirror", whole.size());
  fetch({"/slow", "/mirror"});
  EXPECT_THAT(said, Contains(HasSubstr("too slow")));
  EXPECT_THAT(offsets, ElementsAre(::testing::Gt(0)));

  std::filesystem::remove(folder / "file");
  fetch({"/slow", "/missing"});
  EXPECT_THAT(server.requests(), ElementsAre("/slow", "/mirror", "/slow", "/missing", "/slow"));
}

TEST_F(Retry, WaitsForAnotherProcessWhileItsFileGrows) {
  std::optional<data::FileLock> held(std::in_place, folder / ".lock", 0ms, [] {});
  const std::jthread other([&] {
    for (size_t bytes = 1; bytes <= 40; ++bytes) {
      std::ofstream(part, std::ios::app) << 'x';
      std::this_thread::sleep_for(50ms);
    }
    held.reset();
  });
  EXPECT_NO_THROW(data::FileLock(folder / ".lock", 1s, [] {}));
}

TEST_F(Retry, TrustsTheCertificatesThatTheEnvironmentNames) {
  const std::string port = std::to_string(free_port());
  write_file(folder / "served", whole);
  const Subprocess tls({"sh", "-c",
                        R"(cd "$0" && mkdir trusted && openssl req -x509 -newkey rsa:2048 -nodes \
                           -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key \
                           -out trusted/a.pem && openssl rehash trusted &&
                           exec openssl s_server -WWW -accept 127.0.0.1:$1 -key key -cert trusted/a.pem)",
                        folder.path(), port});
  for (int i = 0; i < 3000 && tls.out().find("ACCEPT") == std::string::npos; ++i)
    std::this_thread::sleep_for(10ms);
  const std::string url = "https://127.0.0.1:" + port + "/served";
  const Environment settings = {{"SSL_CERT_DIR", folder / "trusted"},
                                {"SSL_CERT_FILE", folder / "trusted/a.pem"},
                                {"REQUESTS_CA_BUNDLE", folder / "trusted"},
                                {"CURL_CA_BUNDLE", folder / "trusted/a.pem"}};
  for (const auto& [name, path] : settings) unsetenv(name.c_str());
  EXPECT_REFUSED(fetch({url}), "SSL_CERT_FILE can name");
  for (const auto& [name, path] : settings) {
    setenv(name.c_str(), path.c_str(), 1);
    fetch({url});
    unsetenv(name.c_str());
    std::filesystem::remove(folder / "file");
  }
}

}  // namespace
}  // namespace lockstep::testing
