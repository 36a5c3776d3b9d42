// A solution of exercise 5. Gradient ready, bucket full, all-reduce, wait: that is all of DDP.

#include "course.h"

namespace course {
namespace {

class Reducer final : public DataParallel {
 public:
  Reducer(nn::Module& model, dist::ProcessGroup& group, int64_t bucket_bytes, CommHook hook)
      : buckets_(plan_buckets(model, bucket_bytes)),
        hook_(std::move(hook)),
        ready_(buckets_.size()) {
    broadcast_state(model, group);
    for (size_t index = 0; index < buckets_.size(); ++index) {
      for (Variable& parameter : buckets_[index]) {
        HookHandle handle = parameter.on_grad_ready([this, index] { mark_ready(index); });
        handles_.push_back(std::move(handle));
      }
    }
  }

  void finish_backward() override {
    // A bucket with an unused parameter never fills, and holds up those behind it.
    while (started_.size() < buckets_.size()) start_next();
    for (size_t index = 0; index < started_.size(); ++index) {
      started_[index].work.wait();
      unflatten_gradients(started_[index].flat, buckets_[index]);
    }
    started_.clear();
    ready_.assign(buckets_.size(), 0);
  }

 private:
  struct Started {
    Tensor flat;
    dist::Work work;
  };

  void mark_ready(size_t index) {
    ++ready_[index];
    // Ranks may fill their buckets in different orders, but must start them in the same one.
    while (is_next_full()) start_next();
  }

  bool is_next_full() const {
    const size_t next = started_.size();
    return next < buckets_.size() && ready_[next] == buckets_[next].size();
  }

  void start_next() {
    const size_t next = started_.size();
    const Tensor flat = flatten_gradients(buckets_[next]);
    started_.push_back({flat, hook_(static_cast<int>(next), flat)});
  }

  std::vector<Bucket> buckets_;
  CommHook hook_;
  std::vector<size_t> ready_;  ///< By bucket: how many of its gradients this pass has finished.
  std::vector<Started> started_;
  std::vector<HookHandle> handles_;
};

}  // namespace

std::unique_ptr<DataParallel> make_data_parallel(nn::Module& model, dist::ProcessGroup& group,
                                                 int64_t bucket_bytes, CommHook hook) {
  return std::make_unique<Reducer>(model, group, bucket_bytes, std::move(hook));
}

}  // namespace course
