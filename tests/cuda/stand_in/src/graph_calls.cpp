// The runtime's calls that capture, instantiate and launch graphs.

#include <algorithm>
#include <span>

#include "capture.h"
#include "events.h"
#include "gpus.h"
#include "handles.h"
#include "memory.h"

namespace lockstep::stand_in {
namespace {

using Graphs = Handles<cudaGraph_t, Graph>;

struct Executable {
  Graph graph;
  /// One for each branch. The first is the stream of the launch.
  std::vector<Stream*> streams = {nullptr};
  Marker last_launch = {};
};
using Executables = Handles<cudaGraphExec_t, Executable>;

Graph& graph_of(const char* call, cudaGraph_t handle) {
  return immortal<Graphs>().find(call, "a graph", handle);
}

Executable& executable_of(const char* call, cudaGraphExec_t handle) {
  return immortal<Executables>().find(call, "an executable graph", handle);
}

bool is_capture_mode(cudaStreamCaptureMode mode) {
  return mode == cudaStreamCaptureModeGlobal || mode == cudaStreamCaptureModeThreadLocal ||
         mode == cudaStreamCaptureModeRelaxed;
}

/// An event node acts when the graph is launched, as the call that it stands for would then.
void queue_node(const Node& node, Stream& stream) {
  if (node.kind == Node::Kind::command) {
    if (std::ranges::any_of(node.command.addresses, was_released)) {
      violation("cudaGraphLaunch of a graph that uses freed memory, in %s", node.command.name);
    }
    if (node.command.body) stream.run_later(node.command.name, node.command.body);
    return;
  }
  Event& event = event_of("a graph's event node", node.event);
  if (node.kind == Node::Kind::record_event) return event.record(stream);
  if (event.captured) violation("a graph's node waits for an event last recorded in a capture");
  stream.wait_for(event.marker);
}

void queue_graph(Executable& executable, Stream& stream) {
  stream.wait_for(executable.last_launch);
  executable.streams.front() = &stream;
  const auto side_streams = std::span(executable.streams).subspan(1);
  for (Stream* side : side_streams) side->wait_for(stream.end());

  std::vector<Marker> node_ends;
  node_ends.reserve(executable.graph.nodes.size());
  for (const Node& node : executable.graph.nodes) {
    Stream& branch = *executable.streams[node.branch];
    for (const size_t earlier : node.after) {
      if (node_ends[earlier].stream.get() != &branch) branch.wait_for(node_ends[earlier]);
    }
    queue_node(node, branch);
    node_ends.push_back(branch.end());
  }
  for (Stream* side : side_streams) stream.wait_for(side->end());
  executable.last_launch = stream.end();
}

}  // namespace

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  const Lock lock = lock_machine();
  Stream& stream = stream_of("cudaStreamBeginCapture", handle);
  stream.require_settled("cudaStreamBeginCapture");
  if (!is_capture_mode(mode)) violation("cudaStreamBeginCapture with mode %d", mode);
  return remember(begin_capture(stream, mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  const Lock lock = lock_machine();
  Graph captured;
  const cudaError_t error = end_capture(stream_of("cudaStreamEndCapture", handle), captured);
  *graph = error == cudaSuccess ? immortal<Graphs>().add(std::move(captured)) : nullptr;
  return remember(error);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  const Lock lock = lock_machine();
  *status = cudaStreamCaptureStatusNone;
  if (const auto& capture = stream_of("cudaStreamIsCapturing", handle).capture) {
    *status =
        capture->invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  }
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  if (!is_capture_mode(*mode)) violation("cudaThreadExchangeStreamCaptureMode with mode %d", *mode);
  *mode = exchange_capture_mode(*mode);
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t handle, cudaGraphNode_t* nodes, size_t* count) {
  const Lock lock = lock_machine();
  std::vector<Node>& all = graph_of("cudaGraphGetNodes", handle).nodes;
  for (size_t i = 0; nodes && i < *count; ++i) {
    nodes[i] = i < all.size() ? reinterpret_cast<cudaGraphNode_t>(&all[i]) : nullptr;
  }
  *count = nodes ? std::min(*count, all.size()) : all.size();
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t handle) {
  const Lock lock = lock_machine();
  graph_of("cudaGraphDestroy", handle);
  immortal<Graphs>().remove(handle);
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t handle,
                                          unsigned long long flags) {
  const Lock lock = lock_machine();
  Executable executable = {graph_of("cudaGraphInstantiateWithFlags", handle)};
  if (flags != 0) violation("cudaGraphInstantiateWithFlags with flags %llu", flags);
  if (const cudaError_t error = check_unsafe_call(); error != cudaSuccess) return remember(error);
  if (current_settings().capture == Capture::instantiate_fails) {
    return remember(cudaErrorMemoryAllocation);
  }
  for (const int gpu : std::span(executable.graph.branch_gpus).subspan(1)) {
    executable.streams.push_back(&stream_of("a graph's branch", create_stream(gpu)));
  }
  *made = immortal<Executables>().add(std::move(executable));
  ++process_counters().graph_instantiations;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream_handle) {
  const Lock lock = lock_machine();
  Executable& executable = executable_of("cudaGraphLaunch", handle);
  Stream& stream = launch_stream_of("cudaGraphLaunch", stream_handle);
  if (const int gpu = executable.graph.branch_gpus.front(); gpu != stream.gpu) {
    violation("cudaGraphLaunch of a graph of GPU %d on a stream of GPU %d", gpu, stream.gpu);
  }
  if (const cudaError_t error = check_not_capturing(stream); error != cudaSuccess) {
    return remember(error);
  }
  queue_graph(executable, stream);
  ++process_counters().graph_launches;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
  const Lock lock = lock_machine();
  executable_of("cudaGraphExecDestroy", handle);
  if (const cudaError_t error = check_unsafe_call(); error != cudaSuccess) return remember(error);
  immortal<Executables>().remove(handle);  // A launch that is queued still runs.
  return cudaSuccess;
}

}  // extern "C"

}  // namespace lockstep::stand_in
