// Each bug is planted in a program that is also run without it, and must then be right.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>

#include <gtest/gtest.h>

#include "lockstep/tensor/error.h"

#include "helpers.h"
#include "kernels.h"

namespace lockstep::stand_in {
namespace {

/// Backward writes a gradient, a side stream takes it, and the optimiser follows that.
template <bool WaitsForGradient, bool WaitsForSide>
bool hand_over_and_back() {
  cudaStream_t compute = new_stream();
  cudaStream_t side = new_stream();
  float* gradient = device_floats(1);
  float* reduced = device_floats(1);
  launch(1, 1, compute, fill, gradient, 7.0F);
  if (WaitsForGradient) cudaStreamWaitEvent(side, record_event(compute));
  launch(1, 1, side, copy_each, gradient, reduced);
  if (WaitsForSide) cudaStreamWaitEvent(compute, record_event(side));
  return download(reduced, 1, compute) == Floats{7};
}

TEST(Streams, CatchAMissingEventWait) {
  EXPECT_TRUE(holds_in_every_order(hand_over_and_back<true, true>));
  EXPECT_FALSE(holds_in_every_order(hand_over_and_back<false, true>));
  EXPECT_FALSE(holds_in_every_order(hand_over_and_back<true, false>));
}

/// The host waits for the copy too, to refill its buffer, which could hide the missing wait.
template <bool WaitsForCopy>
bool compute_on_a_batch() {
  cudaStream_t compute = new_stream();
  cudaStream_t copy = new_stream();
  const float* batch = upload({7}, copy);
  cudaEvent_t copied = record_event(copy);
  float* out = device_floats(1);
  if (WaitsForCopy) cudaStreamWaitEvent(compute, copied);
  launch(1, 1, compute, copy_each, batch, out);
  cudaEventSynchronize(copied);
  return download(out, 1, compute) == Floats{7};
}

TEST(Streams, CatchComputeThatOvertakesItsCopy) {
  EXPECT_TRUE(holds_in_every_order(compute_on_a_batch<true>));
  EXPECT_FALSE(holds_in_every_order(compute_on_a_batch<false>));
}

template <bool WaitsForReader>
bool reuse_a_buffer() {
  cudaStream_t reader = new_stream();
  cudaStream_t writer = new_stream();
  float* buffer = upload({1}, reader);
  cudaStreamSynchronize(reader);
  float* out = device_floats(1);
  launch(1, 1, reader, copy_each, buffer, out);
  if (WaitsForReader) cudaStreamWaitEvent(writer, record_event(reader));
  launch(1, 1, writer, fill, buffer, 2.0F);
  return download(out, 1, reader) == Floats{1};
}

TEST(Streams, CatchABufferReusedEarly) {
  EXPECT_TRUE(holds_in_every_order(reuse_a_buffer<true>));
  EXPECT_FALSE(holds_in_every_order(reuse_a_buffer<false>));
}

TEST(Streams, TouchPinnedMemoryOnlyWhenTheHostWaits) {
  cudaStream_t stream = new_stream();
  float* pinned = pinned_floats(2);
  float* device = device_floats(1);
  pinned[0] = 1;
  cudaMemcpyAsync(device, pinned, sizeof(float), cudaMemcpyHostToDevice, stream);
  launch(1, 1, stream, copy_each, device, pinned + 1);
  cudaEvent_t done = record_event(stream);
  pinned[0] = 2;
  EXPECT_EQ(cudaEventQuery(done), cudaErrorNotReady);
  EXPECT_TRUE(std::isnan(pinned[1]));
  EXPECT_EQ(cudaEventQuery(done), cudaSuccess);
  EXPECT_EQ(pinned[1], 2);
}

TEST(Streams, FollowTheRulesOfTheCurrentGpu) {
  cudaStream_t first = new_stream();
  float* on_first = device_floats(1);
  cudaSetDevice(1);
  EXPECT_DEATH(launch(1, 1, first, fill, on_first, 0.0F), "current GPU is 1");
  EXPECT_DEATH(record_event(first), "event of GPU 1 on a stream of GPU 0");
  EXPECT_DEATH(launch(1, 1, new_stream(), fill, on_first, 0.0F), "neither GPU 1 nor pinned");
  EXPECT_DEATH(cudaStreamSynchronize(nullptr), "default stream");
  cudaSetDevice(0);
}

bool neighbours_are_read(ThreadOrder order, int distance, bool with_barrier) {
  const ScopedSettings scope([&](Settings& s) { s.thread_order = order; });
  cudaStream_t stream = new_stream();
  float* out = device_floats(64);
  launch(1, 64, stream, read_neighbour, out, distance, with_barrier);
  return std::ranges::count(download(out, 64, stream), -1.0F) == 0;
}

TEST(Kernels, CatchAMissingBarrierInOneThreadOrder) {
  for (const ThreadOrder order : {ThreadOrder::ascending, ThreadOrder::descending}) {
    for (const int distance : {32, 1, -1, -32}) {
      EXPECT_TRUE(neighbours_are_read(order, distance, true));
      const bool reads_behind = (distance < 0) == (order == ThreadOrder::ascending);
      EXPECT_EQ(neighbours_are_read(order, distance, false), reads_behind);
    }
  }
}

TEST(Kernels, ReduceWithShufflesAndBarriers) {
  Floats rows(size_t{4} * 256);
  std::iota(rows.begin(), rows.end(), 0.0F);
  for (const ThreadOrder order : {ThreadOrder::ascending, ThreadOrder::descending}) {
    const ScopedSettings scope([&](Settings& s) { s.thread_order = order; });
    cudaStream_t stream = new_stream();
    float* sums = device_floats(4);
    launch({2, 2}, {32, 8}, stream, sum_rows, upload(rows, stream), sums);
    EXPECT_EQ(download(sums, 4, stream), (Floats{32640, 98176, 163712, 229248}));
  }
}

template <typename Kernel, typename... Args>
void run(dim3 grid, dim3 block, Kernel kernel, Args... arguments) {
  cudaStream_t stream = new_stream();
  launch(grid, block, stream, kernel, arguments...);
  cudaStreamSynchronize(stream);
}

TEST(Kernels, RefuseBadLaunches) {
  float* out = device_floats(2048);
  EXPECT_DEATH(run(0, 1, fill, out, 0.0F), "stand-in: a grid of 0 x 1 x 1");
  EXPECT_DEATH(run({1, 65536}, 1, fill, out, 0.0F), "a grid of 1 x 65536");
  EXPECT_DEATH(run(1, {64, 32}, fill, out, 0.0F), "a block of 64 x 32");
  EXPECT_DEATH(run(1, 1, fill, Floats(1).data(), 0.0F), "neither GPU 0 nor pinned");
  EXPECT_DEATH(run(1, 1, copy_four, out + 1, out + 8), "misaligned");
  EXPECT_DEATH(run(1, 32, split_barrier), "different barriers");
  EXPECT_DEATH(run(1, 32, shuffle_against_barrier), "never joins");
}

TEST(Memory, CatchesAWritePastTheEnd) {
  run(1, 64, fill, device_floats(64), 0.0F);
  EXPECT_DEATH(run(1, 65, fill, device_floats(64), 0.0F), "out of bounds at offset 256");
  float* odd = device_floats(3);
  run(1, 4, fill, odd, 0.0F);
  EXPECT_DEATH(cudaFree(odd), "past the end of an allocation of 12 bytes");
  EXPECT_DEATH(download(odd, 4, new_stream()), "needs 16 bytes");
}

TEST(Memory, IsHiddenFromTheHost) {
  float* data = device_floats(1);
  run(1, 1, fill, data, 0.0F);
  EXPECT_DEATH(std::printf("%f", *data), "host touched device memory");
  cudaFree(data);
  EXPECT_DEATH(download(data, 1, new_stream()), "freed memory");
}

TEST(Memory, StartsAsNanAndRunsOut) {
  const ScopedSettings scope([](Settings& s) { s.memory_mb = 200; });
  constexpr size_t count = size_t{32} << 20;
  float* segment = device_floats(count);
  EXPECT_TRUE(std::isnan(download(segment + count - 1, 1, new_stream())[0]));
  EXPECT_EQ(device_floats(count), nullptr);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  cudaFree(segment);
}

TEST(Control, CountsTheWaitsOfTheCallingThreadOnly) {
  cudaStream_t stream = new_stream();
  reset_counters();
  launch(1, 1, stream, fill, device_floats(1), 0.0F);
  std::thread([&] { cudaStreamSynchronize(stream); }).join();
  EXPECT_EQ(counters().device_allocations, 1);
  EXPECT_EQ(counters().kernel_launches, 1);
  EXPECT_EQ(counters().host_waits, 0);
  cudaFree(upload({1}, stream));
  EXPECT_EQ(counters().host_waits, 2);
}

TEST(Control, TakesAwayTheDriverAndALibrary) {
  const ScopedSettings scope([](Settings& s) {
    s.driver = false;
    s.missing_library = "libnccl.so.2";
  });
  int count = -1;
  EXPECT_EQ(cudaGetDeviceCount(&count), 35);
  EXPECT_EQ(count, -1);
  EXPECT_THROW(cuda::find_function("libnccl.so.2", "ncclGetVersion"), InputError);
}

void print_settings_from_environment() {
  setenv("STAND_IN_ARCH", "750,800,860,890,1200", 1);
  setenv("STAND_IN_DRAIN", "oldest_first", 1);
  cudaDeviceProp last;
  cudaGetDeviceProperties(&last, settings().gpus - 1);
  std::fprintf(stderr, "%d.%d %s", last.major, last.minor, name_of(settings().drain));
  std::exit(0);
}

TEST(Control, ReadsTheEnvironment) {
  EXPECT_EXIT(print_settings_from_environment(), testing::ExitedWithCode(0), "12.0 oldest_first");
}

}  // namespace
}  // namespace lockstep::stand_in
