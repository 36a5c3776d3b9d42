#include <chrono>
#include <filesystem>
#include <future>
#include <string>
#include <thread>

#include <gmock/gmock.h>

#include "lockstep/internal/files.h"

#include "dist/ranks.h"
#include "support/errors.h"
#include "support/subprocess.h"

namespace lockstep::dist {
namespace {

using namespace std::chrono_literals;
using lockstep::internal::FileDescriptor;
using ::testing::AllOf;
using testing::error_from;
using testing::free_loopback_url;
using ::testing::HasSubstr;
using testing::on_ranks;
using testing::on_threads;

template <typename Expected = Error>
std::string failure_of(const InitOptions& options) {
  return error_from<Expected>([&] { init_process_group(options); });
}

void expect_working(ProcessGroup& group) {
  const Tensor one = Tensor::ones({1});
  group.all_reduce(one).wait();
  EXPECT_EQ(one.item<int>(), group.size());
  EXPECT_EQ(group.membership().local_rank, group.rank());
  EXPECT_EQ(group.membership().local_size, group.size());
}

/// A rank that has signed in, and waits in the background.
std::future<void> start_waiting(InitOptions options) {
  auto is_waiting = std::make_shared<std::promise<void>>();
  options.timeout = 60s;
  options.on_waiting = [is_waiting](const std::string&) { is_waiting->set_value(); };
  auto done = std::async(std::launch::async, [=] { expect_working(*init_process_group(options)); });
  is_waiting->get_future().wait_for(30s);
  return done;
}

FileDescriptor connect_to(const std::string& url) {
  FileDescriptor connection(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(std::stoi(url.substr(url.rfind(':') + 1)));
  EXPECT_EQ(connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
  return connection;
}

int count_sockets() {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (entry.is_socket()) ++count;
  }
  return count;
}

TEST(Rendezvous, OneRankOpensNoSocket) {
  const int before = count_sockets();
  const auto group = init_process_group({.rank = 0, .world_size = 1});
  expect_working(*group);
  EXPECT_EQ(count_sockets(), before);
}

TEST(Rendezvous, RankZeroMayComeLast) {
  const std::string url = "tcp://localhost:" + std::to_string(testing::free_port());
  on_threads(3, [&](int rank) {
    std::this_thread::sleep_for((2 - rank) * 100ms);
    expect_working(
        *init_process_group({.rank = rank, .world_size = 3, .url = url, .timeout = 60s}));
  });
}

TEST(Rendezvous, AFileIsRemovedAndItsPathCanBeUsedAgain) {
  const testing::TempFolder folder;
  for (const int ranks : {3, 2}) {
    on_ranks(ranks, expect_working, {.url = "file://" + (folder / "sync").string()});
    EXPECT_FALSE(std::filesystem::exists(folder / "sync"));
  }
}

TEST(Rendezvous, AForeignOrStaleFileIsRefusedAndKept) {
  const testing::TempFolder folder;
  const InitOptions options{.rank = 0, .world_size = 2, .url = "file://" + (folder / "f").string()};
  testing::write_file(folder / "f", "my notes");
  EXPECT_THAT(failure_of<InputError>(options), HasSubstr("is not a rendezvous file"));
  EXPECT_EQ(testing::read_file(folder / "f"), "my notes");
  testing::write_file(folder / "f", "lockstep rendezvous 1\n");
  EXPECT_THAT(failure_of<InputError>(options), HasSubstr("stale"));
}

TEST(Rendezvous, TheTimeoutNamesWhoIsMissing) {
  const std::string url = free_loopback_url();
  EXPECT_EQ(failure_of({.rank = 0, .world_size = 3, .url = url, .timeout = 0.2s}),
            "timed out after 0.2 s waiting for rank 1, rank 2 to join");
  EXPECT_THAT(failure_of({.rank = 1, .world_size = 3, .url = url, .timeout = 0.2s}),
              AllOf(HasSubstr("waiting for rank 0 at 127.0.0.1"), HasSubstr("refused")));
}

TEST(Rendezvous, MistakenProcessesAndStrangersAreTurnedAwayAndTheJobGoesOn) {
  const std::string url = free_loopback_url();
  auto first = start_waiting({.rank = 0, .world_size = 3, .url = url});
  auto second = start_waiting({.rank = 1, .world_size = 3, .url = url});

  EXPECT_THAT(failure_of<InputError>({.rank = 0, .world_size = 3, .url = url}),
              HasSubstr("the port is in use"));
  EXPECT_THAT(failure_of<InputError>({.rank = 1, .world_size = 3, .url = url}),
              HasSubstr("joined as rank 1 already"));
  EXPECT_THAT(failure_of<InputError>({.rank = 2, .world_size = 4, .url = url}),
              HasSubstr("world size of 4, but the ranks that are waiting have 3"));
  const FileDescriptor silent = connect_to(url);
  const FileDescriptor browser = connect_to(url);
  EXPECT_TRUE(lockstep::internal::write_all(browser.get(), "GET / HTTP/1.1\r\n\r\n"));

  expect_working(*init_process_group({.rank = 2, .world_size = 3, .url = url, .timeout = 60s}));
  first.get();
  second.get();
}

TEST(Rendezvous, BadSettingsAreNamed) {
  EXPECT_THAT(failure_of<InputError>({.rank = 2, .world_size = 2}), HasSubstr("no rank 2"));
  EXPECT_THAT(failure_of<InputError>({.rank = 0, .world_size = 0}), HasSubstr("world size"));
  EXPECT_THAT(failure_of<InputError>({.timeout = 0s}), HasSubstr("timeout"));
  for (const char* url : {"", "localhost:80", "tcp://localhost", "tcp://:80", "file://"}) {
    EXPECT_THAT(failure_of<InputError>({.url = url}), HasSubstr("none of tcp://")) << url;
  }
  EXPECT_THAT(failure_of<InputError>({.url = "tcp://localhost:99999"}), HasSubstr("the port"));
}

}  // namespace
}  // namespace lockstep::dist
