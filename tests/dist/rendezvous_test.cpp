#include <chrono>
#include <filesystem>
#include <string>
#include <thread>

#include <gmock/gmock.h>

#include "dist/ranks.h"
#include "rendezvous/frames.h"
#include "rendezvous/socket.h"
#include "rendezvous/store_protocol.h"
#include "rendezvous/token.h"
#include "support/errors.h"
#include "support/subprocess.h"

namespace lockstep::dist {
namespace {

using namespace std::chrono_literals;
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

TEST(Rendezvous, TheServerTrustsOnlyAProofOfTheTokenAndNeverSendsIt) {
  using namespace internal;
  Table table;
  const auto greeted = [&] {
    auto session = std::make_unique<StoreSession>(table, "secret", "challenge", "127.0.0.1");
    EXPECT_EQ(session->receive(make_frame(store_greeting)),
              make_frame(std::string(store_greeting) + pack({"challenge", "127.0.0.1"})));
    return session;
  };
  const auto proof = [](const char* token, const char* challenge) {
    return make_frame(pack({prove(token, StoreSession::client_task(challenge)), "mine"}));
  };
  const std::string insert = make_frame("i" + pack({"key", "value"}));

  for (const std::string& wrong : {proof("guess", "challenge"), proof("secret", "an old one")}) {
    const auto stranger = greeted();
    EXPECT_EQ(stranger->receive(wrong), make_frame("0"));
    EXPECT_THROW(stranger->receive(insert), Error);
  }
  EXPECT_THAT(error_from([&] { greeted()->receive(make_frame(std::string(257, 'x'))); }),
              HasSubstr("over the limit of 256"));

  auto member = greeted();
  EXPECT_EQ(member->receive(proof("secret", "challenge") + insert.substr(0, 7)),
            make_frame("1" + prove("secret", StoreSession::server_task("mine"))));
  EXPECT_EQ(member->receive(insert.substr(7)), make_frame("1"));
  EXPECT_EQ(table.at("key"), "value");
  EXPECT_THAT(error_from([&] { member->receive("\xff\xff\xff\x7f"); }),
              HasSubstr("over the limit"));
  member.reset();
  EXPECT_TRUE(table.empty());
}

TEST(Rendezvous, ManyKeysAreFoundEvenIfTheyFillSeveralReplies) {
  using namespace internal;
  const Deadline deadline(60s);
  Socket listener = listen_at_any_port("127.0.0.1");
  const HostAndPort address{"127.0.0.1", std::stoi(local_port(listener))};
  const auto store = open_tcp_store(address, std::move(listener), "", deadline, [](auto&) {});
  std::map<int, std::string> expected;
  for (const int rank : {0, 2, 3, 5, 6}) {
    expected[rank] = std::string(size_t{9000} * rank, static_cast<char>('a' + rank));
    store->insert(key_of_rank("topic", rank), expected[rank]);
  }
  EXPECT_TRUE(find_for_ranks(*store, "topic", std::vector{0, 1, 2, 3, 4, 5, 6, 7}) == expected);
}

TEST(Rendezvous, TheTokenMayComeFromTheOptions) {
  const std::string url = free_loopback_url();
  on_threads(2, [&](int rank) {
    InitOptions options{.rank = rank, .world_size = 2, .url = url, .timeout = 60s};
    if (rank == 1) {
      EXPECT_THAT(failure_of<InputError>(options), HasSubstr("has a token"));
    }
    options.token = "secret";
    expect_working(*init_process_group(options));
  });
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
