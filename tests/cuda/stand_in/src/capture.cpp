#include "capture.h"

#include <algorithm>
#include <utility>

namespace lockstep::stand_in {
namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

std::vector<std::shared_ptr<CaptureSequence>>& ongoing_captures() {
  return immortal<std::vector<std::shared_ptr<CaptureSequence>>>();
}

size_t branch_number(const Stream& stream) {
  const auto& branches = stream.capture->branches;
  return std::ranges::find(branches, &stream, &CaptureSequence::Branch::stream) - branches.begin();
}

std::set<size_t>& last_nodes_of(const Stream& stream) {
  return stream.capture->branches[branch_number(stream)].last_nodes;
}

/// Whether the end of the origin depends on every node.
bool is_joined(const CaptureSequence& sequence) {
  std::set<size_t> reached = sequence.branches.front().last_nodes;
  for (size_t i = sequence.nodes.size(); i-- > 0;) {
    if (!reached.contains(i)) return false;
    reached.insert(sequence.nodes[i].after.begin(), sequence.nodes[i].after.end());
  }
  return true;
}

template <typename Forbids>
cudaError_t invalidate_each(Forbids forbids) {
  cudaError_t error = cudaSuccess;
  for (const auto& sequence : ongoing_captures()) {
    if (forbids(*sequence)) error = sequence->invalidate(cudaErrorStreamCaptureUnsupported);
  }
  return error;
}

}  // namespace

cudaError_t CaptureSequence::invalidate(cudaError_t error) {
  invalidated = true;
  return error;
}

cudaError_t begin_capture(Stream& stream, cudaStreamCaptureMode mode) {
  if (stream.capture) return stream.capture->invalidate(cudaErrorIllegalState);
  stream.capture = ongoing_captures().emplace_back(std::make_shared<CaptureSequence>());
  stream.capture->mode = mode;
  stream.capture->thread = std::this_thread::get_id();
  stream.capture->branches.push_back({&stream, {}});
  return cudaSuccess;
}

cudaError_t end_capture(Stream& stream, Graph& graph) {
  const std::shared_ptr<CaptureSequence> sequence = stream.capture;
  if (!sequence) return cudaErrorIllegalState;
  if (branch_number(stream) != 0) return sequence->invalidate(cudaErrorStreamCaptureUnmatched);
  if (sequence->mode != cudaStreamCaptureModeRelaxed &&
      sequence->thread != std::this_thread::get_id()) {
    return sequence->invalidate(cudaErrorStreamCaptureWrongThread);
  }

  const bool joined = is_joined(*sequence);
  graph.nodes = std::exchange(sequence->nodes, {});
  for (const CaptureSequence::Branch& branch : std::exchange(sequence->branches, {})) {
    graph.branch_gpus.push_back(branch.stream->gpu);
    branch.stream->capture.reset();
  }
  std::erase(ongoing_captures(), sequence);
  if (sequence->invalidated) return cudaErrorStreamCaptureInvalidated;
  return joined ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t submit(Stream& stream, Command command, int64_t Counters::* counter,
                   const Launch& launch) {
  if (stream.capture) {
    const cudaError_t error = capture_node(stream, {.command = std::move(command)});
    if (error == cudaSuccess) ++process_counters().captured_operations;
    return error;
  }
  ++(process_counters().*counter);
  note_launch(launch);
  if (command.body) stream.run_later(command.name, std::move(command.body));
  return cudaSuccess;
}

cudaError_t capture_node(Stream& stream, Node node) {
  CaptureSequence& sequence = *stream.capture;
  if (sequence.invalidated) return cudaErrorStreamCaptureInvalidated;
  node.branch = branch_number(stream);
  node.after = std::exchange(last_nodes_of(stream), {sequence.nodes.size()});
  sequence.nodes.push_back(std::move(node));
  return cudaSuccess;
}

CapturedPlace captured_place(Stream& stream) {
  return {stream.capture, last_nodes_of(stream)};
}

cudaError_t join_capture(Stream& stream, const CapturedPlace& place) {
  CaptureSequence& sequence = *place.sequence;
  if (sequence.branches.empty()) {
    return stream.capture ? stream.capture->invalidate(cudaErrorStreamCaptureIsolation)
                          : cudaErrorCapturedEvent;
  }
  if (stream.capture && stream.capture != place.sequence) {
    return sequence.invalidate(stream.capture->invalidate(cudaErrorStreamCaptureMerge));
  }
  if (sequence.invalidated) return cudaErrorStreamCaptureInvalidated;
  if (!stream.capture) {
    stream.require_settled("a wait for a captured event");
    stream.capture = place.sequence;
    sequence.branches.push_back({&stream, {}});
  }
  last_nodes_of(stream).insert(place.nodes.begin(), place.nodes.end());
  return cudaSuccess;
}

cudaStreamCaptureMode exchange_capture_mode(cudaStreamCaptureMode mode) {
  return std::exchange(thread_mode, mode);
}

cudaError_t check_not_capturing(Stream& stream) {
  if (!stream.capture) return cudaSuccess;
  if (stream.capture->invalidated) return cudaErrorStreamCaptureInvalidated;
  return stream.capture->invalidate(cudaErrorStreamCaptureUnsupported);
}

cudaError_t check_none_capturing(int gpu) {
  return invalidate_each([&](const CaptureSequence& sequence) {
    return std::ranges::any_of(sequence.branches,
                               [&](const auto& branch) { return branch.stream->gpu == gpu; });
  });
}

cudaError_t check_unsafe_call() {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  return invalidate_each([](const CaptureSequence& sequence) {
    if (sequence.thread == std::this_thread::get_id()) {
      return sequence.mode != cudaStreamCaptureModeRelaxed;
    }
    return sequence.mode == cudaStreamCaptureModeGlobal &&
           thread_mode == cudaStreamCaptureModeGlobal;
  });
}

cudaError_t check_host_wait(Stream& stream) {
  return stream.capture ? check_not_capturing(stream) : check_unsafe_call();
}

}  // namespace lockstep::stand_in
