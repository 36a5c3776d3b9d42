#include "gpu/staged_group.h"

#include <future>
#include <utility>

#include "operation_result.h"

namespace lockstep::dist::internal {
namespace {

class StagedGroup final : public ProcessGroup {
 public:
  StagedGroup(const Membership& membership, std::unique_ptr<ProcessGroup> host)
      : ProcessGroup(membership), host_(std::move(host)) {}

  Work start(const Operation& operation) override {
    if (!operation.tensor.defined() || operation.tensor.device() == Device::cpu())
      return host_->start(operation);

    Operation staged = operation;
    staged.tensor = operation.tensor.to(Device::cpu());
    for (Tensor& term : staged.earlier_terms) term = term.to(Device::cpu());
    if (operation.gathered.defined())
      staged.gathered = Tensor::empty(operation.gathered.shape(), {operation.gathered.dtype()});
    const auto finish = [work = host_->start(staged), on_gpu = result_of(operation, rank()),
                         on_host = result_of(staged, rank())] {
      work.wait();
      if (on_gpu.defined()) Tensor(on_gpu).copy_from(on_host);
    };
    // The copy back must happen only once, however often the caller waits.
    return Work([done = std::async(std::launch::deferred, finish).share()] { done.get(); });
  }

 private:
  std::unique_ptr<ProcessGroup> host_;
};

}  // namespace

std::unique_ptr<ProcessGroup> make_staged_group(const Membership& membership,
                                                std::unique_ptr<ProcessGroup> host) {
  return std::make_unique<StagedGroup>(membership, std::move(host));
}

}  // namespace lockstep::dist::internal
