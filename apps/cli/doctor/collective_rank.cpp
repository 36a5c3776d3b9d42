#include "lockstep/dist/init.h"
#include "lockstep/internal/check.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/ops.h"

#include "commands.h"

namespace lockstep::cli {
namespace {

/// Small whole numbers, whose sums are exact in any order.
Tensor term_of(int rank) {
  return (Tensor::arange(10'007) + 1).to(DType::float32) * (rank + 1);
}

void require_equal(const char* collective, const Tensor& actual, const Tensor& expected) {
  const auto wrong = sum(not_equal(actual.to(Device::cpu()), expected)).item<int64_t>();
  internal::require(wrong == 0, "{} got {} of {} elements wrong", collective, wrong,
                    expected.numel());
}

void try_collectives(dist::ProcessGroup& group) {
  const auto own_term = [&] { return term_of(group.rank()).to(group.device()); };
  const Tensor summed = own_term();
  const Tensor shared = own_term();
  const Tensor gathered = Tensor::empty({group.size(), summed.numel()}, {.device = group.device()});
  group.all_reduce(summed).wait();
  group.broadcast(shared, 1).wait();
  group.all_gather(gathered, own_term()).wait();
  // A rank that left at the first wrong number would look to the others like a lost peer.
  synchronize(group.device());
  group.barrier().wait();

  require_equal("all_reduce", summed, term_of(0) * (group.size() * (group.size() + 1) / 2));
  require_equal("broadcast", shared, term_of(1));
  for (int rank = 0; rank < group.size(); ++rank) {
    require_equal("all_gather", gathered.select(0, rank), term_of(rank));
  }
}

}  // namespace

void run_trial_rank(const TrialRank& trial) {
  dist::InitOptions options{
      .url = "file://" + trial.folder + "/store",
      .timeout = std::chrono::seconds(30),
      .device = trial.on_gpu ? dist::DeviceChoice::cuda : dist::DeviceChoice::cpu,
      .backend = trial.over_nccl ? dist::Backend::nccl : dist::Backend::gloo};
  try_collectives(*dist::init_process_group(options));
  if (!trial.over_nccl) return;

  cuda::set_deterministic(false);  // For NCCL's own all-reduce.
  options.url += "-again";
  try_collectives(*dist::init_process_group(options));
}

}  // namespace lockstep::cli
