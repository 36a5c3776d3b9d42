#include <chrono>
#include <csignal>
#include <functional>
#include <latch>
#include <thread>

#include <gtest/gtest.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helpers.h"
#include "kernels.h"

#define NCCL(name) FUNCTION_OF("libnccl.so.2", name)

namespace lockstep::stand_in {
namespace {

ncclUniqueId new_id() {
  ncclUniqueId id;
  NCCL(ncclGetUniqueId)(&id);
  return id;
}

struct Rank {
  int number;
  cudaStream_t compute = nullptr;
  cudaStream_t stream = nullptr;
  ncclComm_t communicator = nullptr;

  Rank(const ncclUniqueId& id, int rank, int count, int gpu) : number(rank) {
    cudaSetDevice(gpu);
    compute = new_stream();
    stream = new_stream();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    NCCL(ncclCommInitRankConfig)(&communicator, count, id, rank, &config);
    settle();
  }
  ncclResult_t settle() const {
    ncclResult_t state = ncclInProgress;
    for (; state == ncclInProgress; std::this_thread::yield()) {
      NCCL(ncclCommGetAsyncError)(communicator, &state);
    }
    return state;
  }
  ncclResult_t start_sum(float* data, size_t count) const {
    return NCCL(ncclAllReduce)(data, data, count, ncclFloat, ncclSum, communicator, stream);
  }
  Floats sum(const Floats& values) const {
    float* data = upload(values, stream);
    start_sum(data, values.size());
    settle();
    return download(data, values.size(), stream);
  }
  void abort() const { NCCL(ncclCommAbort)(communicator); }
};

void run_ranks(int count, const std::function<void(const Rank&)>& body, bool one_gpu = false) {
  const ncclUniqueId id = new_id();
  std::vector<std::jthread> threads(count);
  for (int i = 0; i < count; ++i) {
    threads[i] = std::jthread([&, i] {
      const Rank rank(id, i, count, one_gpu ? 0 : i);
      body(rank);
      rank.abort();
    });
  }
}

TEST(Nccl, SumsInTheOrderOfARing) {
  // The 1 survives only where it is added last: in the chunk of the rank that holds it.
  run_ranks(3, [](const Rank& rank) {
    const float own = std::array{1.0F, 1e9F, -1e9F}[rank.number];
    EXPECT_EQ(rank.sum({own, own, own}), (Floats{1, 0, 0}));
  });
}

TEST(Nccl, BroadcastsGathersAndPassesAroundARing) {
  constexpr size_t count = 300'000;  // More than a pipe holds.
  constexpr size_t bytes = count * sizeof(float);
  run_ranks(3, [](const Rank& rank) {
    const int previous = (rank.number + 2) % 3;
    float* own = upload(Floats(count, static_cast<float>(rank.number)), rank.stream);
    float* out = device_floats(count);
    NCCL(ncclGroupStart)();
    NCCL(ncclSend)(own, bytes, ncclUint8, (rank.number + 1) % 3, rank.communicator, rank.stream);
    NCCL(ncclRecv)(out, bytes, ncclUint8, previous, rank.communicator, rank.stream);
    EXPECT_EQ(NCCL(ncclGroupEnd)(), ncclInProgress);
    rank.settle();
    EXPECT_TRUE(download(out, count, rank.stream) == Floats(count, static_cast<float>(previous)));

    NCCL(ncclAllGather)(own, out, sizeof(float), ncclUint8, rank.communicator, rank.stream);
    rank.settle();
    NCCL(ncclBroadcast)(own, out + 3, sizeof(float), ncclUint8, 1, rank.communicator, rank.stream);
    rank.settle();
    EXPECT_EQ(download(out, 4, rank.stream), (Floats{0, 1, 2, 1}));
  });
}

template <bool WaitsForGradient>
bool sum_a_gradient() {
  std::array<Floats, 2> sums;
  run_ranks(2, [&](const Rank& rank) {
    float* gradient = device_floats(1);
    launch(1, 1, rank.compute, fill, gradient, 1.0F);
    if (WaitsForGradient) cudaStreamWaitEvent(rank.stream, record_event(rank.compute));
    rank.start_sum(gradient, 1);
    rank.settle();
    cudaStreamWaitEvent(rank.compute, record_event(rank.stream));
    sums[rank.number] = download(gradient, 1, rank.compute);
  });
  return sums[0] == Floats{2} && sums[1] == Floats{2};
}

TEST(Nccl, CatchesASumThatOvertakesItsGradient) {
  EXPECT_TRUE(holds_in_every_order(sum_a_gradient<true>));
  EXPECT_FALSE(holds_in_every_order(sum_a_gradient<false>));
}

TEST(Nccl, ServesThePeersOfAHostThatNeverWaits) {
  std::latch summed(2);
  run_ranks(2, [&](const Rank& rank) {
    if (rank.number == 0) {
      EXPECT_EQ(rank.sum({1}), Floats{3});
    } else {
      rank.start_sum(upload({2}, rank.stream), 1);
      rank.settle();
    }
    summed.arrive_and_wait();
  });
}

TEST(Nccl, RefusesWhatComesBeforeTheLateLaunch) {
  const Rank rank(new_id(), 0, 1, 0);
  float* data = device_floats(1);
  EXPECT_EQ(rank.start_sum(data, 1), ncclInProgress);
  EXPECT_DEATH(rank.start_sum(data, 1), "ncclAllReduce while the communicator is in progress");
  EXPECT_DEATH(record_event(rank.stream), "cudaEventRecord on a stream whose NCCL call is still");
  rank.abort();
  EXPECT_DEATH(rank.settle(), "ncclCommAbort has freed");
}

TEST(Nccl, RefusesCallsThatDiffer) {
  const auto sum_own_count = [](const Rank& rank) { rank.sum(Floats(rank.number + 1)); };
  EXPECT_DEATH(run_ranks(2, sum_own_count), "NCCL calls differ");
}

TEST(Nccl, RefusesTwoRanksOnOneGpu) {
  const auto expect_refusal = [](const Rank& rank) {
    EXPECT_EQ(rank.settle(), ncclInvalidUsage);
    EXPECT_TRUE(std::string(NCCL(ncclGetLastError)(nullptr)).starts_with("Duplicate GPU"));
  };
  run_ranks(2, expect_refusal, true);
}

/// Sums once with another process on the same GPU, which then dies, and starts a second sum.
/// Exits with the communicator's state, once an abort has let the blocked stream go on.
[[noreturn]] void lose_a_peer(LostPeer mode) {
  const ScopedSettings scope([&](Settings& s) { s.lost_peer = mode; });
  const ncclUniqueId id = new_id();
  const pid_t peer = fork();
  if (peer == 0) setenv("NCCL_HOSTID", "another", 1);
  const Rank rank(id, peer == 0 ? 1 : 0, 2, 0);
  const Floats first_sum = rank.sum({1});
  if (peer == 0) raise(SIGKILL);
  siginfo_t ignored;
  waitid(P_PID, peer, &ignored, WEXITED | WNOWAIT);

  float* data = upload({1}, rank.stream);
  rank.start_sum(data, 1);
  rank.settle();
  cudaEvent_t done = record_event(rank.stream);
  ncclResult_t state = ncclInternalError;
  std::thread watchdog([&] {
    for (int i = 0; i < 10; ++i) {
      if (cudaEventQuery(done) == cudaSuccess) std::abort();
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    state = rank.settle();
    rank.abort();
  });
  const Floats second_sum = download(data, 1, rank.stream);
  watchdog.join();
  waitpid(peer, nullptr, 0);
  std::exit(first_sum == Floats{2} && second_sum == Floats{1} ? state : ncclInternalError);
}

TEST(Nccl, BlocksOnALostPeerUntilTheAbort) {
  EXPECT_EXIT(lose_a_peer(LostPeer::hang), testing::ExitedWithCode(ncclSuccess), "");
  EXPECT_EXIT(lose_a_peer(LostPeer::error), testing::ExitedWithCode(ncclRemoteError), "");
}

TEST(Nccl, RefusesACapturedStream) {
  const Rank rank(new_id(), 0, 1, 0);
  float* data = device_floats(1);
  const auto sum_on_a_branch = [&] {
    cudaStreamWaitEvent(rank.stream, record_event(rank.compute));
    rank.start_sum(data, 1);
  };
  EXPECT_DEATH(captured_graph(rank.compute, sum_on_a_branch),
               "ncclAllReduce on a capturing stream");
  rank.abort();
}

}  // namespace
}  // namespace lockstep::stand_in
