#include "nccl/nccl_group.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/internal/cuda/tree_reduce.h"
#include "lockstep/tensor/cuda.h"

#include "nccl/communicator.h"
#include "operation_result.h"
#include "transport/collectives.h"

namespace lockstep::dist::internal {
namespace {

using cuda::nccl;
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

cuda::Combine combine_of(ReduceOp op) {
  if (op == ReduceOp::max) return cuda::Combine::max;
  return op == ReduceOp::min ? cuda::Combine::min : cuda::Combine::add;
}

class NcclGroup final : public ProcessGroup {
 public:
  NcclGroup(std::unique_ptr<ProcessGroup> host, Supervisor& supervisor, Seconds timeout)
      : ProcessGroup(host->membership()),
        host_(std::move(host)),
        stream_(device(), cuda::Stream::Priority::high),
        communicator_(*host_, supervisor, timeout) {}

  Work start(const Operation& operation) override {
    communicator_.throw_if_failed();
    // Under NCCL, two ranks that both send first would wait for ever.
    const bool is_message = operation.kind == Kind::send || operation.kind == Kind::receive;
    if (is_message || !operation.tensor.defined() || operation.tensor.device() != device())
      return host_->start(operation);
    communicator_.check(operation);
    if (operation.tensor.numel() == 0) return {};

    Tensor result = result_of(operation, rank());
    cuda::mutable_address_of(result);  // Autograd must notice the write.
    const Tensor inbox = inbox_for(operation);
    const auto flight = std::make_shared<InFlight>(
        device(), std::vector{operation.tensor, operation.gathered, inbox});

    stream_.wait_for(cuda::compute_stream(device()));
    run(operation, inbox);
    flight->done()->record(stream_);
    communicator_.watch(to_string(operation), flight->done());
    return Work([flight] { flight->join(); });
  }

 private:
  bool adds_in_fixed_order(const Operation& operation) const {
    return operation.kind == Kind::all_reduce &&
           (deterministic_ || operation.tensor.dtype() != DType::float32 ||
            combine_of(operation.reduce_op) != cuda::Combine::add);
  }

  /// The part of an all-reduce that a rank is in charge of. Slices keep the tensor's alignment.
  Bytes slice_of(const Tensor& tensor, int owner) const {
    constexpr size_t alignment = 256;
    const Bytes whole = bytes_of(tensor);
    const size_t length =
        (whole.size() + size() * alignment - 1) / (size() * alignment) * alignment;
    const size_t begin = std::min(owner * length, whole.size());
    return whole.subspan(begin, std::min(length, whole.size() - begin));
  }

  /// Room for the other ranks' terms of our slice.
  Tensor inbox_for(const Operation& operation) const {
    if (!adds_in_fixed_order(operation)) return {};
    return Tensor::empty({size() - 1, std::ssize(slice_of(operation.tensor, rank()))},
                         {DType::uint8, device()});
  }

  void run(const Operation& operation, const Tensor& inbox) {
    if (adds_in_fixed_order(operation)) return all_reduce_in_fixed_order(operation, inbox);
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
      cuda::tree_reduce(stream_, {DType::float32, count, 1, 0, bytes.data(), nullptr},
                        cuda::Combine::add, size());
    }
  }

  /// As over Gloo: each rank collects its slice from everyone, adds the terms in the fixed tree,
  /// and hands the result to everyone.
  void all_reduce_in_fixed_order(const Operation& operation, const Tensor& inbox) {
    const auto slice = [&](int owner) { return slice_of(operation.tensor, owner); };
    const Bytes own = slice(rank());
    const Bytes others = bytes_of(inbox);
    exchange(operation, slice, [&](int peer) {
      return others.subspan((peer < rank() ? peer : peer - 1) * own.size(), own.size());
    });

    const DType dtype = operation.tensor.dtype();
    const auto count = static_cast<int64_t>(own.size() / size_of(dtype));
    cuda::tree_reduce(stream_, {dtype, count, size(), rank(), own.data(), others.data()},
                      combine_of(operation.reduce_op),
                      operation.reduce_op == ReduceOp::average ? size() : 1);

    exchange(operation, [&](int /*peer*/) { return own; }, slice);
  }

  /// Sends outgoing(peer) to each peer and fills incoming(peer) from it. In a group, NCCL does all
  /// of that at the same time.
  template <typename Outgoing, typename Incoming>
  void exchange(const Operation& operation, const Outgoing& outgoing, const Incoming& incoming) {
    communicator_.enqueue(to_string(operation), [&](ncclComm_t handle) {
      cudaStream_t stream = stream_.use();
      // The end of a group reports whatever failed within it.
      nccl().group_start();
      for (int peer = 0; peer < size(); ++peer) {
        if (peer == rank()) continue;
        if (const Bytes bytes = outgoing(peer); !bytes.empty())
          nccl().send(bytes.data(), bytes.size(), ncclUint8, peer, handle, stream);
        if (const Bytes bytes = incoming(peer); !bytes.empty())
          nccl().receive(bytes.data(), bytes.size(), ncclUint8, peer, handle, stream);
      }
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
                                              Supervisor& supervisor, Seconds timeout) {
  return std::make_unique<NcclGroup>(std::move(host), supervisor, timeout);
}

}  // namespace lockstep::dist::internal
