#include "nccl/nccl_group.h"

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/internal/cuda/tree_reduce.h"
#include "lockstep/internal/graph.h"
#include "lockstep/tensor/cuda.h"

#include "group_state.h"
#include "nccl/communicator.h"
#include "operation_result.h"
#include "transport/all_reduce_plan.h"

namespace lockstep::dist::internal {
namespace {

using cuda::nccl;
using lockstep::internal::Capture;
using Bytes = std::span<std::byte>;
using Kind = Operation::Kind;

/// A collective on NCCL's stream, with the tensors that it uses. Their memory goes back to the
/// compute stream when they are freed, so they are held until that stream waits for the collective.
class InFlight {
 public:
  InFlight(Device gpu, std::vector<Tensor> tensors) : gpu_(gpu), tensors_(std::move(tensors)) {}
  InFlight(const InFlight&) = delete;
  InFlight& operator=(const InFlight&) = delete;
  ~InFlight() {
    try {
      join();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the GPU has failed, and will say so.
    }
  }

  const std::shared_ptr<cuda::Event>& done() const { return done_; }

  void join() {
    if (tensors_.empty()) return;
    cuda::compute_stream(gpu_).wait_for(*done_);
    tensors_.clear();
  }

 private:
  Device gpu_;
  std::vector<Tensor> tensors_;
  std::shared_ptr<cuda::Event> done_ = std::make_shared<cuda::Event>(gpu_);
};

class NcclGroup final : public ProcessGroup {
 public:
  NcclGroup(std::unique_ptr<ProcessGroup> host, ControlPlane& control_plane, Seconds timeout)
      : ProcessGroup(host->membership()),
        host_(std::move(host)),
        stream_(device(), cuda::Stream::Priority::high),
        communicator_(*host_, control_plane, timeout) {}

  Work start(const Operation& operation) override {
    if (Capture* capture = Capture::current()) return start_in_each_replay(operation, *capture);
    return start_after(nullptr, operation);
  }

 private:
  bool goes_by_nccl(const Operation& operation) const {
    // Under NCCL, two ranks that both send first would wait for ever.
    const bool is_message = operation.kind == Kind::send || operation.kind == Kind::receive;
    return !is_message && operation.tensor.defined() && operation.tensor.device() == device();
  }

  /// NCCL stays outside a CUDA graph: its abort would wait for the graph, and the hosts could not
  /// check the call. The graph only records an event where the tensor is ready. Work that waits for
  /// the result goes in the next graph, as a wait within this one would see the last step's record.
  Work start_in_each_replay(const Operation& operation, Capture& capture) {
    const bool is_on_gpu = goes_by_nccl(operation);
    std::shared_ptr<cuda::Event> ready;
    if (is_on_gpu && capture.has_work()) {
      ready = std::make_shared<cuda::Event>(device());
      ready->record_in_graph(cuda::compute_stream(device()));
    }
    Tensor result = result_of(operation, rank());
    cuda::mutable_address_of(result);  // It is among the graph's outputs.
    const auto latest = std::make_shared<Work>();
    capture.call_at_split([=, this] { *latest = start_after(ready, operation); });
    return Work([latest, is_on_gpu] {
      Capture* waiting = Capture::current();
      if (waiting == nullptr) return latest->wait();
      lockstep::internal::require(is_on_gpu, "the step waits for the other ranks' hosts");
      waiting->call_at_split([latest] { latest->wait(); });
      waiting->split();
    });
  }

  /// If `ready` is null, the operation follows all that is on the compute stream.
  Work start_after(std::shared_ptr<cuda::Event> ready, const Operation& operation) {
    communicator_.throw_if_failed();
    if (!goes_by_nccl(operation)) return host_->start(operation);
    if (operation.tensor.numel() == 0) {
      return communicator_.launch_if_agreed(operation, std::make_shared<cuda::Event>(device()),
                                            [] {});
    }

    Tensor result = result_of(operation, rank());
    cuda::mutable_address_of(result);  // Autograd must notice the write.
    const std::optional<Plan> plan = plan_for(operation);
    membership().state->bytes_sent += plan ? plan->bytes_to_send() : bytes_in_ring(operation);
    std::vector<Tensor> used = operation.earlier_terms;
    used.insert(used.end(), {operation.tensor, operation.gathered});
    if (plan) used.insert(used.end(), plan->inboxes.begin(), plan->inboxes.end());
    const auto flight = std::make_shared<InFlight>(device(), std::move(used));

    if (!ready) {
      ready = std::make_shared<cuda::Event>(device());
      ready->record(cuda::compute_stream(device()));
    }
    const Work launched = communicator_.launch_if_agreed(operation, flight->done(), [=, this] {
      stream_.wait_for(*ready);
      if (operation.on_begin) operation.on_begin(cuda::moment_on(stream_));
      plan ? follow(*plan, to_string(operation)) : leave_to_nccl(operation);
      if (operation.on_end) operation.on_end(cuda::moment_on(stream_));
      flight->done()->record(stream_);
    });
    return Work([launched, flight] {
      launched.wait();
      flight->join();
    });
  }

  /// Nothing where NCCL's own collective will do: it adds in an order of its choosing.
  std::optional<Plan> plan_for(const Operation& operation) const {
    if (operation.kind == Kind::reduce_scatter) return plan_reduce_scatter(operation, membership());
    const bool is_plain_sum =
        operation.tensor.dtype() == DType::float32 && !operation.virtual_ranks &&
        (operation.reduce_op == ReduceOp::sum || operation.reduce_op == ReduceOp::average);
    if (operation.kind != Kind::all_reduce || (is_plain_sum && !deterministic_))
      return std::nullopt;
    return plan_all_reduce(operation, membership(), Slicing::aligned(operation.tensor.nbytes()));
  }

  /// NCCL does not tell what its own collectives send.
  size_t bytes_in_ring(const Operation& operation) const {
    const size_t bytes = operation.tensor.nbytes();
    if (operation.kind == Kind::all_gather) return bytes * (size() - 1);
    if (operation.kind == Kind::all_reduce) return 2 * bytes * (size() - 1) / size();
    return (rank() + 1) % size() == operation.peer ? 0 : bytes;
  }

  void leave_to_nccl(const Operation& operation) {
    const Bytes bytes = bytes_of(operation.tensor);
    const int64_t count = operation.tensor.numel();
    communicator_.enqueue(to_string(operation), [&](ncclComm_t handle) {
      if (operation.kind == Kind::broadcast) {
        return nccl().broadcast(bytes.data(), bytes.data(), bytes.size(), ncclUint8, operation.peer,
                                handle, stream_.use());
      }
      if (operation.kind == Kind::all_gather) {
        return nccl().all_gather(bytes.data(), bytes_of(operation.gathered).data(), bytes.size(),
                                 ncclUint8, handle, stream_.use());
      }
      return nccl().all_reduce(bytes.data(), bytes.data(), count, ncclFloat32, ncclSum, handle,
                               stream_.use());
    });
    // ncclAvg would multiply by a rounded 1 / N.
    if (operation.kind == Kind::all_reduce && operation.reduce_op == ReduceOp::average) {
      cuda::tree_reduce(stream_, {DType::float32,
                                  count,
                                  lockstep::internal::Combine::add,
                                  {},
                                  bytes.data(),
                                  bytes.data(),
                                  size()});
    }
  }

  void follow(const Plan& plan, const std::string& name) {
    for (const Round& round : plan.rounds) {
      exchange(round, name);
      for (const auto& reduction : round.reductions) cuda::tree_reduce(stream_, reduction);
    }
  }

  /// In a group, NCCL moves all the messages at the same time.
  void exchange(const Round& round, const std::string& name) {
    communicator_.enqueue(name, [&](ncclComm_t handle) {
      cudaStream_t stream = stream_.use();
      // The end of a group reports whatever failed within it.
      nccl().group_start();
      for (const auto& [peer, bytes] : round.outgoing)
        nccl().send(bytes.data(), bytes.size(), ncclUint8, peer, handle, stream);
      for (const auto& [peer, bytes] : round.incoming)
        nccl().receive(bytes.data(), bytes.size(), ncclUint8, peer, handle, stream);
      return nccl().group_end();
    });
  }

  std::unique_ptr<ProcessGroup> host_;
  bool deterministic_ = cuda::deterministic();
  cuda::Stream stream_;
  Communicator communicator_;
};

}  // namespace

std::string why_no_nccl() {
  try {
    nccl();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::unique_ptr<ProcessGroup> make_nccl_group(std::unique_ptr<ProcessGroup> host,
                                              ControlPlane& control_plane, Seconds timeout) {
  return std::make_unique<NcclGroup>(std::move(host), control_plane, timeout);
}

}  // namespace lockstep::dist::internal
