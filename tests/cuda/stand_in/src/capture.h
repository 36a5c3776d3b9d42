#pragma once

// Stream capture: the graph that a capture builds, and the calls that it forbids.

#include <functional>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "streams.h"

namespace lockstep::stand_in {

/// A kernel, a copy, a memset, a GEMM or a convolution, with the values of all its arguments.
struct Command {
  const char* name = nullptr;
  std::vector<const void*> addresses = {};  ///< They must be alive when a graph is launched.
  std::function<void()> body = {};          ///< Empty if the settings skip it.
};

struct Node {
  enum class Kind { command, record_event, wait_for_event };

  Kind kind = Kind::command;
  Command command = {};
  cudaEvent_t event = nullptr;
  size_t branch = 0;            ///< The stream that captured it, counted from the origin.
  std::set<size_t> after = {};  ///< Earlier nodes.
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<int> branch_gpus;
};

/// What lies between cudaStreamBeginCapture and cudaStreamEndCapture.
struct CaptureSequence {
  struct Branch {
    Stream* stream;
    std::set<size_t> last_nodes;  ///< What its next node will depend on.
  };

  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  std::thread::id thread;
  bool invalidated = false;
  std::vector<Branch> branches;  ///< The origin is the first. Empty once the capture has ended.
  std::vector<Node> nodes;

  /// Returns `error`.
  cudaError_t invalidate(cudaError_t error);
};

/// What an event holds when it was recorded on a capturing stream.
struct CapturedPlace {
  std::shared_ptr<CaptureSequence> sequence;
  std::set<size_t> nodes;
};

// None of these keeps its error for cudaGetLastError, since the libraries call them too.

cudaError_t begin_capture(Stream& stream, cudaStreamCaptureMode mode);
cudaError_t end_capture(Stream& stream, Graph& graph);

/// Queues the command, counts it and shows it as `launch`, or captures it if the stream is
/// capturing.
cudaError_t submit(Stream& stream, Command command, int64_t Counters::* counter,
                   const Launch& launch);
/// Adds a node behind what a capturing stream has captured.
cudaError_t capture_node(Stream& stream, Node node);
CapturedPlace captured_place(Stream& stream);
/// Makes a stream depend on a place in a capture, and so brings it into that capture.
cudaError_t join_capture(Stream& stream, const CapturedPlace& place);

/// Returns the calling thread's previous mode.
cudaStreamCaptureMode exchange_capture_mode(cudaStreamCaptureMode mode);

// Each of these fails if a capture forbids the call, and then invalidates that capture.

/// For a call that cannot be captured.
cudaError_t check_not_capturing(Stream& stream);
/// For a wait for the whole GPU, whatever the modes and threads are.
cudaError_t check_none_capturing(int gpu);
/// For a call that NVIDIA calls potentially unsafe. The modes and the thread decide.
cudaError_t check_unsafe_call();
/// For a call that waits for a stream, or asks about it: it cannot be captured, and is unsafe.
cudaError_t check_host_wait(Stream& stream);

}  // namespace lockstep::stand_in
