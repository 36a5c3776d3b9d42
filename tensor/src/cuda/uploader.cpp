#include "lockstep/internal/uploader.h"

#include <cstring>
#include <deque>
#include <mutex>
#include <utility>

#include "cuda/cuda_backend.h"

namespace lockstep::cuda {
namespace {

/// A pinned buffer and its twin on the GPU. The host fills the first, the copy stream takes it to
/// the second, and the compute stream empties that. Each waits for the one that came before it.
class Slot {
 public:
  explicit Slot(CudaBackend& backend)
      : backend_(backend),
        copied_(backend.stream().device()),
        emptied_(backend.stream().device()) {}
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() {
    try {
      drop_buffers();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the GPU has failed, and will say so.
    }
  }

  void reserve(size_t bytes) {
    if (pinned_ != nullptr && bytes <= on_gpu_.nbytes()) return;
    drop_buffers();
    on_gpu_ =
        Tensor::empty({static_cast<int64_t>(bytes)}, {DType::uint8, backend_.stream().device()});
    pinned_ = backend_.pinned_allocator().allocate(bytes);
    emptied_.record(
        backend_.stream());  // Queued work may still use this memory for another tensor.
  }

  void fill(const std::vector<Tensor>& tensors, const Stream& copy_stream) {
    copied_.wait();
    forms_.clear();
    size_t filled = 0;
    for (const Tensor& tensor : tensors) {
      forms_.push_back({tensor.shape(), tensor.strides(), tensor.dtype()});
      if (tensor.numel() == 0) continue;
      std::memcpy(pinned_ + filled, address_of(tensor), tensor.nbytes());
      filled += tensor.nbytes();
    }
    copy_stream.wait_for(emptied_);
    copy_stream.copy(mutable_address_of(on_gpu_), pinned_, filled, cudaMemcpyHostToDevice);
    copied_.record(copy_stream);
  }

  std::vector<Tensor> empty() {
    const Stream& compute = backend_.stream();
    compute.wait_for(copied_);
    std::vector<Tensor> tensors;
    for (const std::byte* next = address_of(on_gpu_);
         const auto& [shape, strides, dtype] : forms_) {
      Tensor& tensor = tensors.emplace_back(
          internal::TensorAccess::allocate(shape, strides, dtype, compute.device()));
      if (tensor.numel() == 0) continue;
      compute.copy(mutable_address_of(tensor), next, tensor.nbytes(), cudaMemcpyDeviceToDevice);
      next += tensor.nbytes();
    }
    emptied_.record(compute);
    return tensors;
  }

 private:
  struct Form {
    Shape shape;
    Strides strides;
    DType dtype;
  };

  void drop_buffers() {
    if (pinned_ == nullptr) return;
    copied_.wait();
    backend_.pinned_allocator().free(pinned_);
    pinned_ = nullptr;
    on_gpu_ = Tensor();
  }

  CudaBackend& backend_;
  std::byte* pinned_ = nullptr;
  Tensor on_gpu_;
  std::vector<Form> forms_;
  Event copied_;
  Event emptied_;
};

class SlotUploader final : public internal::Uploader {
 public:
  SlotUploader(CudaBackend& backend, int slots)
      : backend_(backend), copy_stream_(backend.stream().device()) {
    for (int i = 0; i < slots; ++i) free_.push_back(&slots_.emplace_back(backend));
  }

  Arrival send(const std::vector<Tensor>& tensors) override {
    size_t bytes = 0;
    for (const Tensor& tensor : tensors) bytes += tensor.nbytes();
    const std::shared_ptr<Slot> slot(take_slot(bytes), [this](Slot* used) {
      const std::scoped_lock lock(mutex_);
      free_.push_back(used);
    });
    slot->reserve(bytes);
    slot->fill(tensors, copy_stream_);
    return [slot] { return slot->empty(); };
  }

 private:
  /// The one that has been free for longest, and so is the least likely to make the host wait.
  Slot* take_slot(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    // All get their memory with the first batch, so that no later step allocates.
    if (!std::exchange(has_sent_, true)) {
      for (Slot* slot : free_) slot->reserve(bytes);
    }
    if (free_.empty()) return &slots_.emplace_back(backend_);
    Slot* slot = free_.front();
    free_.pop_front();
    return slot;
  }

  CudaBackend& backend_;
  Stream copy_stream_;
  std::mutex mutex_;
  std::deque<Slot> slots_;
  std::deque<Slot*> free_;
  bool has_sent_ = false;
};

}  // namespace
}  // namespace lockstep::cuda

std::unique_ptr<lockstep::internal::Uploader> lockstep::internal::make_uploader(Device gpu,
                                                                                int slots) {
  return std::make_unique<cuda::SlotUploader>(cuda::CudaBackend::of(gpu), slots);
}
