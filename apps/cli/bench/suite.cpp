#include "lockstep/tensor/cpu.h"

#include "bench/request.h"

namespace lockstep::cli::bench {

const Workload small_workload{"lenet", "mnist"};
const Workload usual_workload{"resnet18", "cifar10"};

std::vector<Request> default_suite(Request common) {
  constexpr int most_ranks = 2;
  settle_device(common, most_ranks);
  const int processors =
      common.device == "cpu" ? cpu::available_cores() : gpus_used(common, most_ranks);
  std::vector<Request> suite;
  const auto add = [&](Kind kind, const Workload& work, int64_t batch, int ranks = 1) {
    Request& request = suite.emplace_back(common);
    request.kind = kind;
    request.arch = work.arch;
    request.dataset = work.dataset;
    if (batch > 0) request.global_batch_size = batch;
    request.ranks = ranks;
  };
  for (int ranks = 1; ranks <= most_ranks && ranks <= processors; ++ranks) {
    add(Kind::step, small_workload, 128, ranks);
    add(Kind::step, usual_workload, 128, ranks);
  }
  add(Kind::step, {"resnet18", "imagenet"}, 32);
  add(Kind::step, {"resnet50", "imagenet"}, 16);
  add(Kind::ops, small_workload, 128);
  add(Kind::ops, usual_workload, 128);
  add(Kind::all_reduce, {"", ""}, 0, 2);
  add(Kind::loader, {"", "cifar10"}, 128);
  add(Kind::loader, {"", "imagenet"}, 32);
  return suite;
}

}  // namespace lockstep::cli::bench
