#include "bench/suite.h"

#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"

namespace lockstep::cli::bench {

std::vector<Request> default_suite(const Request& common) {
  const int processors =
      settle_device(common) == "cpu" ? cpu::available_cores() : cuda::device_count();
  std::vector<Request> suite;
  const auto add = [&](Kind kind, const char* arch, const char* dataset, int64_t batch,
                       int ranks = 1) {
    Request& request = suite.emplace_back(common);
    request.kind = kind;
    request.arch = arch;
    request.dataset = dataset;
    request.global_batch_size = batch;
    request.ranks = ranks;
  };
  for (int ranks = 1; ranks <= 2 && ranks <= processors; ++ranks) {
    add(Kind::step, "lenet", "mnist", 128, ranks);
    add(Kind::step, "resnet18", "cifar10", 128, ranks);
  }
  add(Kind::step, "resnet18", "imagenet", 32);
  add(Kind::step, "resnet50", "imagenet", 16);
  add(Kind::ops, "lenet", "mnist", 128);
  add(Kind::ops, "resnet18", "cifar10", 128);
  add(Kind::all_reduce, "", "", 0, 2);
  add(Kind::loader, "", "cifar10", 128);
  add(Kind::loader, "", "imagenet", 32);
  return suite;
}

}  // namespace lockstep::cli::bench
