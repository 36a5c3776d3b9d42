#include "lockstep/dist/sync_batch_norm.h"

#include <memory>

#include "lockstep/nn/layers.h"

#include "immediate_wait.h"

namespace lockstep::dist {
namespace {

/// Batch norm needs only sums from the other ranks: each channel's count, mean and variance on the
/// way forward, and two sums of the gradient on the way back.
class GroupPeers : public BatchPeers {
 public:
  explicit GroupPeers(ProcessGroup& group) : group_(group) {}

  Tensor gather(const Tensor& local) override {
    Shape shape = local.shape();
    shape.insert(0, group_.size());
    Tensor all = Tensor::empty(shape, {local.dtype(), local.device()});
    const internal::ImmediateWait immediate_wait;
    group_.all_gather(all, local.contiguous()).wait();
    return all;
  }

 private:
  ProcessGroup& group_;
};

}  // namespace

void convert_sync_batch_norm(nn::Module& module, ProcessGroup& group) {
  const auto peers = std::make_shared<GroupPeers>(group);
  module.for_each_module([&](const std::string& /*path*/, nn::Module& part) {
    if (auto* batch_norm = dynamic_cast<nn::BatchNorm2d*>(&part)) {
      batch_norm->share_batch_with(peers);
    }
  });
}

}  // namespace lockstep::dist
