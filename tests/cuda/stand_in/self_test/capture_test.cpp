// What a capture forbids, and how it answers afterwards.

#include <functional>
#include <string>
#include <thread>

#include <gtest/gtest.h>

#include "helpers.h"
#include "kernels.h"

namespace lockstep::stand_in {
namespace {

constexpr auto global_mode = cudaStreamCaptureModeGlobal;
constexpr auto local_mode = cudaStreamCaptureModeThreadLocal;
constexpr auto relaxed_mode = cudaStreamCaptureModeRelaxed;

using RuntimeCall = std::function<cudaError_t()>;

cudaStreamCaptureStatus status_of(cudaStream_t stream) {
  auto status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &status);
  return status;
}

cudaError_t on_another_thread(const RuntimeCall& call) {
  cudaError_t error = cudaSuccess;
  std::thread([&] { error = call(); }).join();
  return error;
}

cudaError_t in_mode(cudaStreamCaptureMode mode, const RuntimeCall& call) {
  cudaThreadExchangeStreamCaptureMode(&mode);
  const cudaError_t error = call();
  cudaThreadExchangeStreamCaptureMode(&mode);
  return error;
}

class CaptureRules : public testing::Test {
 protected:
  static cudaError_t end(cudaStream_t stream) {
    cudaGraph_t graph = nullptr;
    const cudaError_t error = cudaStreamEndCapture(stream, &graph);
    EXPECT_EQ(graph != nullptr, error == cudaSuccess);
    return error;
  }

  /// Makes the call during a capture, which it must invalidate if and only if it fails.
  cudaError_t during_capture(cudaStreamCaptureMode mode, const RuntimeCall& call) const {
    EXPECT_EQ(cudaStreamBeginCapture(origin, mode), cudaSuccess);
    launch(1, 1, origin, fill, data, 1.0F);
    const cudaError_t error = call();
    EXPECT_EQ(end(origin), error == cudaSuccess ? cudaSuccess : cudaErrorStreamCaptureInvalidated);
    return error;
  }

  cudaError_t copy_from(const float* source, cudaStream_t stream) const {
    return cudaMemcpyAsync(data, source, sizeof(float), cudaMemcpyHostToDevice, stream);
  }

  cudaStream_t origin = new_stream();
  cudaStream_t other = new_stream();
  float* data = device_floats(1);
};

TEST_F(CaptureRules, ForbidWaitingForTheCaptureInEveryModeAndThread) {
  const auto captured = [&] { return record_event(origin); };
  float milliseconds = 0;
  const std::vector<std::pair<RuntimeCall, cudaError_t>> calls = {
      {[&] { return cudaStreamSynchronize(origin); }, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaStreamQuery(origin); }, cudaErrorStreamCaptureUnsupported},
      {cudaDeviceSynchronize, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaEventSynchronize(captured()); }, cudaErrorCapturedEvent},
      {[&] { return cudaEventQuery(captured()); }, cudaErrorCapturedEvent},
      {[&] { return cudaEventElapsedTime(&milliseconds, captured(), captured()); },
       cudaErrorCapturedEvent}};
  for (const auto& entry : calls) {
    const auto relaxed = [&] { return in_mode(relaxed_mode, entry.first); };
    EXPECT_EQ(during_capture(local_mode, entry.first), entry.second);
    EXPECT_EQ(during_capture(relaxed_mode, [&] { return on_another_thread(relaxed); }),
              entry.second);
  }
}

TEST_F(CaptureRules, AllowWaitingForAnotherGpu) {
  const auto wait = [] {
    cudaSetDevice(1);
    return cudaDeviceSynchronize();
  };
  EXPECT_EQ(during_capture(local_mode, [&] { return on_another_thread(wait); }), cudaSuccess);
}

TEST_F(CaptureRules, ForbidUnsafeCallsByModeAndThread) {
  cudaEvent_t done = record_event(other);
  cudaEventSynchronize(done);
  void* memory = nullptr;
  float* pinned = nullptr;
  const float pageable = 1;
  const std::vector<RuntimeCall> calls = {[&] { return cudaMalloc(&memory, 4); },
                                          [&] { return cudaMallocHost(&memory, 4); },
                                          [&] { return cudaFree(memory); },
                                          [&] { return cudaFreeHost(pinned); },
                                          [&] { return cudaEventQuery(done); },
                                          [&] { return cudaEventSynchronize(done); },
                                          [&] { return cudaStreamSynchronize(other); },
                                          [&] { return cudaStreamQuery(other); },
                                          [&] { return copy_from(&pageable, other); }};
  struct Case {
    cudaStreamCaptureMode of_capture;
    cudaStreamCaptureMode of_thread;
    bool allowed_here;
    bool allowed_elsewhere;
  };
  for (const Case& c :
       {Case{global_mode, global_mode, false, false}, Case{global_mode, local_mode, false, true},
        Case{global_mode, relaxed_mode, true, true}, Case{local_mode, global_mode, false, true},
        Case{local_mode, local_mode, false, true}, Case{local_mode, relaxed_mode, true, true},
        Case{relaxed_mode, global_mode, true, true}}) {
    for (size_t i = 0; i < 2 * calls.size(); ++i) {
      memory = device_floats(1);
      pinned = pinned_floats(1);
      cudaStreamSynchronize(other);
      const bool here = i % 2 == 0;
      const auto call = [&] { return in_mode(c.of_thread, calls[i / 2]); };
      const bool allowed = here ? c.allowed_here : c.allowed_elsewhere;
      EXPECT_EQ(
          during_capture(c.of_capture, [&] { return here ? call() : on_another_thread(call); }),
          allowed ? cudaSuccess : cudaErrorStreamCaptureUnsupported)
          << "call " << i / 2 << ", modes " << c.of_capture << " and " << c.of_thread;
    }
  }
}

TEST_F(CaptureRules, ForbidCopiesWithPageableMemory) {
  float pageable = 1;
  const float* pinned = pinned_floats(1);
  const auto copy_back = [&] {
    return cudaMemcpyAsync(&pageable, data, sizeof pageable, cudaMemcpyDeviceToHost, origin);
  };
  EXPECT_EQ(during_capture(relaxed_mode, [&] { return copy_from(pinned, origin); }), cudaSuccess);
  EXPECT_EQ(during_capture(relaxed_mode, [&] { return copy_from(&pageable, origin); }),
            cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(during_capture(relaxed_mode, copy_back), cudaErrorStreamCaptureUnsupported);
}

TEST_F(CaptureRules, ForbidWaitingForAnOutsideEventWithoutTheExternalFlag) {
  cudaEvent_t outside = record_event(other);
  const auto wait = [&](unsigned flags) {
    return during_capture(local_mode, [&] { return cudaStreamWaitEvent(origin, outside, flags); });
  };
  EXPECT_EQ(wait(cudaEventWaitDefault), cudaErrorStreamCaptureIsolation);
  EXPECT_EQ(wait(cudaEventWaitExternal), cudaSuccess);
}

TEST_F(CaptureRules, ForbidTheExternalFlagsOutsideACapture) {
  cudaEvent_t event = record_event(other);
  EXPECT_EQ(cudaEventRecordWithFlags(event, origin, cudaEventRecordExternal),
            cudaErrorIllegalState);
  EXPECT_EQ(cudaStreamWaitEvent(origin, event, cudaEventWaitExternal), cudaErrorIllegalState);
}

TEST_F(CaptureRules, ForbidUsingACapturedEventUntilItIsRecordedAgain) {
  cudaEvent_t event = nullptr;
  captured_graph(origin, [&] { event = record_event(origin); });
  EXPECT_EQ(cudaEventQuery(event), cudaErrorCapturedEvent);
  EXPECT_EQ(cudaStreamWaitEvent(other, event), cudaErrorCapturedEvent);
  EXPECT_EQ(during_capture(local_mode, [&] { return cudaStreamWaitEvent(origin, event); }),
            cudaErrorStreamCaptureIsolation);
  cudaEventRecord(event, origin);
  EXPECT_EQ(cudaEventSynchronize(event), cudaSuccess);
}

TEST_F(CaptureRules, ForbidMergingTwoCaptures) {
  cudaStreamBeginCapture(other, local_mode);
  const auto merge = [&] { return cudaStreamWaitEvent(origin, record_event(other)); };
  EXPECT_EQ(during_capture(local_mode, merge), cudaErrorStreamCaptureMerge);
  EXPECT_EQ(end(other), cudaErrorStreamCaptureInvalidated);
}

TEST_F(CaptureRules, ForbidBeginningTwice) {
  EXPECT_EQ(during_capture(local_mode, [&] { return cudaStreamBeginCapture(origin, local_mode); }),
            cudaErrorIllegalState);
}

TEST_F(CaptureRules, ForbidEndingOnAnotherStreamOrThread) {
  EXPECT_EQ(end(origin), cudaErrorIllegalState);
  const auto end_on_a_branch = [&] {
    cudaStreamWaitEvent(other, record_event(origin));
    return end(other);
  };
  EXPECT_EQ(during_capture(local_mode, end_on_a_branch), cudaErrorStreamCaptureUnmatched);

  const auto end_elsewhere = [&] { return on_another_thread([&] { return end(origin); }); };
  EXPECT_EQ(during_capture(local_mode, end_elsewhere), cudaErrorStreamCaptureWrongThread);
  cudaStreamBeginCapture(origin, relaxed_mode);
  EXPECT_EQ(end_elsewhere(), cudaSuccess);
}

TEST_F(CaptureRules, RequireEveryBranchToJoin) {
  for (const int launches_after_join : {0, 1}) {
    cudaStreamBeginCapture(origin, local_mode);
    cudaStreamWaitEvent(other, record_event(origin));
    EXPECT_EQ(status_of(other), cudaStreamCaptureStatusActive);
    launch(1, 1, other, fill, data, 1.0F);
    cudaStreamWaitEvent(origin, record_event(other));
    if (launches_after_join > 0) launch(1, 1, other, fill, data, 2.0F);
    EXPECT_EQ(end(origin), launches_after_join > 0 ? cudaErrorStreamCaptureUnjoined : cudaSuccess);
    EXPECT_EQ(status_of(other), cudaStreamCaptureStatusNone);
  }
}

TEST_F(CaptureRules, ForbidLaunchingOrDestroyingAGraph) {
  cudaGraphExec_t graph = captured_graph(other, [&] { launch(1, 1, other, fill, data, 1.0F); });
  EXPECT_EQ(during_capture(local_mode, [&] { return cudaGraphLaunch(graph, origin); }),
            cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(during_capture(local_mode, [&] { return cudaGraphExecDestroy(graph); }),
            cudaErrorStreamCaptureUnsupported);
}

TEST_F(CaptureRules, RefuseAllWorkAfterAnErrorUntilTheEnd) {
  const float* pinned = pinned_floats(1);
  cudaStreamBeginCapture(origin, local_mode);
  cudaEvent_t event = record_event(origin);
  cudaStreamSynchronize(origin);
  EXPECT_EQ(status_of(origin), cudaStreamCaptureStatusInvalidated);
  EXPECT_EQ(cudaGetErrorName(cudaGetLastError()), std::string("cudaErrorStreamCaptureUnsupported"));

  launch(1, 1, origin, fill, data, 1.0F);
  for (const cudaError_t error :
       {cudaGetLastError(), copy_from(pinned, origin), cudaMemsetAsync(data, 0, 4, origin),
        cudaEventRecord(event, origin), cudaStreamWaitEvent(other, event), end(origin)}) {
    EXPECT_EQ(error, cudaErrorStreamCaptureInvalidated);
  }
  EXPECT_EQ(cudaGetLastError(), cudaErrorStreamCaptureInvalidated);
  launch(1, 1, origin, fill, data, 2.0F);
  EXPECT_EQ(download(data, 1, origin), Floats{2});
}

}  // namespace
}  // namespace lockstep::stand_in
