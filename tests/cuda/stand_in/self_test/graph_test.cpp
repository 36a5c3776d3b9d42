// What a launch of a graph does. Each bug is planted in a program that is also run without it.

#include <array>
#include <cstdlib>
#include <thread>

#include <gtest/gtest.h>

#include "helpers.h"
#include "kernels.h"

namespace lockstep::stand_in {
namespace {

void copy_float(float* target, const float* source, cudaMemcpyKind kind, cudaStream_t stream) {
  cudaMemcpyAsync(target, source, sizeof(float), kind, stream);
}

TEST(Graphs, RunNothingUntilLaunchedAndCountApart) {
  cudaStream_t side = new_stream();
  cudaStream_t compute = new_stream();
  float* data = upload({1, 2, 3}, compute);
  reset_counters();
  cudaGraphExec_t graph = captured_graph(side, [&] {
    launch(1, 1, side, fill, data, 7.0F);
    copy_float(data + 1, data, cudaMemcpyDeviceToDevice, side);
    cudaMemsetAsync(data + 2, 0, sizeof(float), side);
  });
  cudaDeviceSynchronize();
  EXPECT_EQ(download(data, 3, compute), (Floats{1, 2, 3}));
  cudaGraphLaunch(graph, compute);
  cudaGraphLaunch(graph, compute);

  const Counters counted = counters();
  EXPECT_EQ(download(data, 3, compute), (Floats{7, 7, 0}));
  EXPECT_EQ(counted.captured_operations, 3);
  EXPECT_EQ(counted.graph_instantiations, 1);
  EXPECT_EQ(counted.graph_launches, 2);
  EXPECT_EQ(counted.kernel_launches + counted.memsets, 0);
  EXPECT_EQ(counted.copies, 1);  // The download.
}

TEST(Graphs, ListTheirNodes) {
  cudaStream_t stream = new_stream();
  float* data = device_floats(1);
  cudaEvent_t external = record_event(stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  launch(1, 1, stream, fill, data, 1.0F);
  record_event(stream);  // This only marks a place.
  cudaEventRecordWithFlags(external, stream, cudaEventRecordExternal);
  cudaGraph_t graph = nullptr;
  cudaStreamEndCapture(stream, &graph);

  size_t count = 0;
  cudaGraphGetNodes(graph, nullptr, &count);
  EXPECT_EQ(count, 2U);
  std::array<cudaGraphNode_t, 3> nodes = {};
  count = nodes.size();
  cudaGraphGetNodes(graph, nodes.data(), &count);
  EXPECT_EQ(count, 2U);
  EXPECT_TRUE(nodes[0] && nodes[1] && !nodes[2]);
  cudaGraphDestroy(graph);
  EXPECT_DEATH(cudaGraphGetNodes(graph, nullptr, &count), "a graph that was destroyed");
}

/// Two steps of gradient descent from 10, with a gradient of 1 and learning rates of 4 and 2.
float weight_after_a_schedule(bool rate_is_an_argument) {
  cudaStream_t stream = new_stream();
  float* weight = upload({10}, stream);
  const float* gradient = upload({1}, stream);
  float* rate_on_gpu = device_floats(1);
  float rate = 4;
  cudaGraphExec_t step = captured_graph(stream, [&] {
    if (rate_is_an_argument) launch(1, 1, stream, fill, rate_on_gpu, rate);
    launch(1, 1, stream, descend, weight, gradient, rate_on_gpu);
  });
  for (int i = 0; i < 2; ++i, rate /= 2) {
    launch(1, 1, stream, fill, rate_on_gpu, rate);
    cudaGraphLaunch(step, stream);
  }
  return download(weight, 1, stream)[0];
}

TEST(Graphs, CatchAFrozenLearningRate) {
  EXPECT_EQ(weight_after_a_schedule(false), 10 - 4 - 2);
  EXPECT_EQ(weight_after_a_schedule(true), 10 - 4 - 4);
}

float second_batch_as_seen(bool has_a_new_address) {
  cudaStream_t stream = new_stream();
  float* batch = upload({1}, stream);
  float* seen = device_floats(1);
  cudaGraphExec_t step =
      captured_graph(stream, [&] { launch(1, 1, stream, copy_each, batch, seen); });
  cudaGraphLaunch(step, stream);
  if (has_a_new_address) batch = device_floats(1);
  launch(1, 1, stream, fill, batch, 2.0F);
  cudaGraphLaunch(step, stream);
  return download(seen, 1, stream)[0];
}

TEST(Graphs, CatchAStaleBatchAddress) {
  EXPECT_EQ(second_batch_as_seen(false), 2);
  EXPECT_EQ(second_batch_as_seen(true), 1);
}

TEST(Graphs, CatchAFreedBuffer) {
  cudaStream_t stream = new_stream();
  float* buffer = device_floats(1);
  cudaGraphExec_t direct =
      captured_graph(stream, [&] { launch(1, 1, stream, fill, buffer, 1.0F); });
  cudaGraphExec_t in_a_struct =
      captured_graph(stream, [&] { launch(1, 1, stream, fill_target, Target{buffer, 2}); });
  cudaGraphLaunch(direct, stream);
  cudaGraphLaunch(in_a_struct, stream);
  EXPECT_EQ(download(buffer, 1, stream), Floats{2});

  cudaFree(buffer);
  EXPECT_DEATH(cudaGraphLaunch(direct, stream), "a graph that uses freed memory");
  const auto run = [&] {
    cudaGraphLaunch(in_a_struct, stream);
    cudaStreamSynchronize(stream);
  };
  EXPECT_DEATH(run(), "freed memory was touched");
}

TEST(Graphs, ReadPinnedMemoryWhenTheyRun) {
  cudaStream_t stream = new_stream();
  float* pinned = pinned_floats(1);
  float* data = device_floats(1);
  cudaGraphExec_t graph =
      captured_graph(stream, [&] { copy_float(data, pinned, cudaMemcpyHostToDevice, stream); });
  *pinned = 1;
  cudaGraphLaunch(graph, stream);
  *pinned = 2;
  EXPECT_EQ(download(data, 1, stream), Floats{2});
}

/// The origin writes a value, a branch copies it, and the origin copies that copy.
template <bool ForksAfterWrite, bool JoinsBeforeRead>
bool fork_and_join() {
  cudaStream_t origin = new_stream();
  cudaStream_t branch = new_stream();
  float* data = device_floats(3);
  cudaGraphExec_t graph = captured_graph(origin, [&] {
    cudaEvent_t early = record_event(origin);
    launch(1, 1, origin, fill, data, 7.0F);
    cudaStreamWaitEvent(branch, ForksAfterWrite ? record_event(origin) : early);
    launch(1, 1, branch, copy_each, data, data + 1);
    if (JoinsBeforeRead) cudaStreamWaitEvent(origin, record_event(branch));
    launch(1, 1, origin, copy_each, data + 1, data + 2);
    cudaStreamWaitEvent(origin, record_event(branch));
  });
  cudaGraphLaunch(graph, origin);
  return download(data + 2, 1, origin) == Floats{7};
}

TEST(Graphs, CatchARaceBetweenBranches) {
  EXPECT_TRUE(holds_in_every_order(fork_and_join<true, true>));
  EXPECT_FALSE(holds_in_every_order(fork_and_join<false, true>));
  EXPECT_FALSE(holds_in_every_order(fork_and_join<true, false>));
}

bool branch_keeps_its_place_in_the_stream() {
  cudaStream_t origin = new_stream();
  cudaStream_t branch = new_stream();
  float* data = device_floats(2);
  cudaGraphExec_t graph = captured_graph(origin, [&] {
    cudaStreamWaitEvent(branch, record_event(origin));
    launch(1, 1, branch, copy_each, data, data + 1);
    cudaStreamWaitEvent(origin, record_event(branch));
  });
  launch(1, 1, origin, fill, data, 7.0F);
  cudaGraphLaunch(graph, origin);
  return download(data + 1, 1, origin) == Floats{7};
}

bool launch_follows_the_last_launch() {
  cudaStream_t first = new_stream();
  cudaStream_t second = new_stream();
  float* weight = upload({10}, first);
  const float* one = upload({1}, first);
  cudaGraphExec_t graph =
      captured_graph(first, [&] { launch(1, 1, first, descend, weight, one, one); });
  cudaGraphLaunch(graph, first);
  cudaGraphLaunch(graph, second);
  cudaGraphExecDestroy(graph);
  return download(weight, 1, second) == Floats{8};
}

TEST(Graphs, RunAfterTheirStreamAndTheirLastLaunchEvenIfDestroyed) {
  EXPECT_TRUE(holds_in_every_order(branch_keeps_its_place_in_the_stream));
  EXPECT_TRUE(holds_in_every_order(launch_follows_the_last_launch));
}

TEST(Graphs, RecordAnExternalEventAtEachLaunch) {
  const ScopedSettings scope([](Settings& s) { s.drain = Drain::needed; });
  cudaStream_t compute = new_stream();
  cudaStream_t reader = new_stream();
  float* input = device_floats(1);
  float* early = device_floats(1);
  float* late = device_floats(1);
  cudaEvent_t ready = record_event(compute);
  cudaGraphExec_t graph = captured_graph(compute, [&] {
    launch(1, 1, compute, copy_each, input, early);
    cudaEventRecordWithFlags(ready, compute, cudaEventRecordExternal);
    launch(1, 1, compute, copy_each, input, late);
  });
  launch(1, 1, compute, fill, late, 0.0F);
  for (const float step : {1.0F, 2.0F}) {
    launch(1, 1, compute, fill, input, step);
    cudaGraphLaunch(graph, compute);
    std::thread([&] { cudaStreamWaitEvent(reader, ready); }).join();
    EXPECT_EQ(download(early, 1, reader), Floats{step});
    EXPECT_EQ(download(late, 1, reader), Floats{step - 1});  // The rest has not run.
  }
  cudaEventDestroy(ready);
  EXPECT_DEATH(cudaGraphLaunch(graph, compute), "event node on an event that was destroyed");
}

template <bool RecordsBeforeLaunch>
bool wait_inside_a_graph() {
  cudaStream_t compute = new_stream();
  cudaStream_t writer = new_stream();
  float* data = device_floats(2);
  cudaEvent_t written = record_event(writer);
  cudaGraphExec_t graph = captured_graph(compute, [&] {
    cudaStreamWaitEvent(compute, written, cudaEventWaitExternal);
    launch(1, 1, compute, copy_each, data, data + 1);
  });
  if (!RecordsBeforeLaunch) cudaGraphLaunch(graph, compute);
  launch(1, 1, writer, fill, data, 7.0F);
  cudaEventRecord(written, writer);
  if (RecordsBeforeLaunch) cudaGraphLaunch(graph, compute);
  return download(data + 1, 1, compute) == Floats{7};
}

TEST(Graphs, WaitForTheRecordThatCameBeforeTheLaunch) {
  EXPECT_TRUE(holds_in_every_order(wait_inside_a_graph<true>));
  EXPECT_FALSE(holds_in_every_order(wait_inside_a_graph<false>));
}

TEST(Graphs, TakeTheirFaultsFromTheEnvironmentAndReportTheirCounters) {
  const auto capture_and_exit = [] {
    setenv("STAND_IN_CAPTURE", "instantiate_fails", 1);
    setenv("STAND_IN_WRONG", "graph", 1);
    setenv("STAND_IN_REPORT", "1", 1);
    cudaStream_t stream = new_stream();
    float* data = device_floats(1);
    const bool made = captured_graph(stream, [&] { launch(1, 1, stream, fill, data, 1.0F); });
    const bool failed = !made && cudaGetLastError() == cudaErrorMemoryAllocation;
    std::exit(failed && settings().wrong == Wrong::graph ? 0 : 1);
  };
  EXPECT_EXIT(capture_and_exit(), testing::ExitedWithCode(0),
              "captured_operations=1 graph_instantiations=0 graph_launches=0");
}

}  // namespace
}  // namespace lockstep::stand_in
