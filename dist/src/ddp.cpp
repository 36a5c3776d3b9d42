#include "lockstep/dist/ddp.h"

#include <cmath>
#include <numeric>
#include <sstream>
#include <utility>

#include "lockstep/autograd/function.h"
#include "lockstep/internal/check.h"
#include "lockstep/nn/layers.h"

#include "reducer.h"

namespace lockstep::dist {

using internal::Reducer;
using lockstep::internal::require;

namespace {

constexpr int most_virtual_ranks = 4096;

std::string describe_buckets(const DdpOptions& options) {
  if (options.sync == SyncMode::naive) return "a bucket for each parameter tensor";
  if (std::isnan(options.bucket_mb)) return "planned buckets";
  return fmt::format("buckets of {} MiB", options.bucket_mb);
}

/// A line for everything that decides the sizes and the order of the collectives.
std::string describe(const nn::Module& module, const DdpOptions& options, int ranks) {
  std::string lines = describe_buckets(options) + "\n";
  lines += options.sync == SyncMode::overlap ? "overlap\n" : "no overlap\n";
  lines += fmt::format("{} virtual ranks\n", options.virtual_ranks.value_or(ranks));
  for (const auto& members : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& [name, variable] : members) {
      lines += fmt::format("{} {}{}{}\n", name, variable.value().dtype(), variable.shape(),
                           variable.requires_grad() ? "" : " without a gradient");
    }
  }
  return lines;
}

void require_same_everywhere(const std::string& description, ProcessGroup& group) {
  const std::vector<std::string> all = all_gather_strings(group, description);
  for (int rank = 1; rank < group.size(); ++rank) {
    std::istringstream first(all[0]);
    std::istringstream other(all[rank]);
    while (first || other) {
      std::string expected;
      std::string found;
      if (!std::getline(first, expected)) expected = "nothing more";
      if (!std::getline(other, found)) found = "nothing more";
      require(found == expected,
              "DistributedDataParallel: the ranks differ: rank 0 has {}, rank {} has {}", expected,
              rank, found);
    }
  }
}

void broadcast_all(const std::vector<nn::NamedVariable>& variables, ProcessGroup& group) {
  std::vector<Work> pending;
  pending.reserve(variables.size());
  for (const auto& [name, variable] : variables)
    pending.push_back(group.broadcast(variable.value()));
  for (const Work& work : pending) work.wait();
}

void require_no_sync_batch_norm(nn::Module& module) {
  module.for_each_module([](const std::string& path, nn::Module& part) {
    const auto* batch_norm = dynamic_cast<const nn::BatchNorm2d*>(&part);
    require(batch_norm == nullptr || !batch_norm->shares_batch() || !part.is_training(),
            "DistributedDataParallel: the SyncBatchNorm {} needs all virtual ranks at once, and so "
            "a rank for each",
            path);
  });
}

}  // namespace

DistributedDataParallel::DistributedDataParallel(nn::Module& module, ProcessGroup& group,
                                                 const DdpOptions& options)
    : module_(module) {
  require(std::isnan(options.bucket_mb) || options.bucket_mb >= 0,
          "DistributedDataParallel: bucket_mb cannot be {}", options.bucket_mb);
  const int virtual_ranks = options.virtual_ranks.value_or(group.size());
  require(group.size() <= virtual_ranks && virtual_ranks <= most_virtual_ranks,
          "DistributedDataParallel: {} ranks can run from {} to {} virtual ranks, not {}",
          group.size(), group.size(), most_virtual_ranks, virtual_ranks);
  for (const auto& [name, parameter] : module.named_parameters()) {
    require(parameter.value().dtype() == DType::float32 && parameter.value().is_dense(),
            "DistributedDataParallel: the parameter {} is not a dense float32 tensor", name);
  }
  require_same_everywhere(describe(module, options, group.size()), group);
  broadcast_all(module.named_parameters(), group);
  broadcast_buffers(module, group);
  reducer_ = std::make_shared<Reducer>(module, group, options);
}

DistributedDataParallel::~DistributedDataParallel() = default;

Variable DistributedDataParallel::track(const Variable& output) {
  reducer_->check_usable();
  if (reducer_->virtual_ranks().outnumber_ranks()) require_no_sync_batch_norm(module_);

  // The other ranks wait for this one even if it used no parameter at all. The anchor makes sure
  // that backward can run, and comes through here.
  const Variable anchor = Variable::parameter(Tensor::empty({}));
  return autograd::record(
      "DistributedDataParallel", output.value(), {output, anchor}, {},
      [weak = std::weak_ptr(reducer_)](const autograd::Context& context) -> autograd::Gradients {
        if (const auto reducer = weak.lock()) reducer->begin_pass();
        return {context.grad(), Tensor()};
      });
}

std::vector<int> DistributedDataParallel::own_virtual_ranks() const {
  const auto [begin, end] = reducer_->virtual_ranks().own();
  std::vector<int> ranks(end - begin);
  std::iota(ranks.begin(), ranks.end(), begin);
  return ranks;
}

std::vector<BucketInfo> DistributedDataParallel::buckets() const {
  std::vector<BucketInfo> all;
  for (const internal::Bucket& bucket : reducer_->buckets()) {
    all.push_back({.bytes = static_cast<int64_t>(bucket.payload.nbytes())});
    for (const auto& [name, parameter] : bucket.parameters) all.back().parameters.push_back(name);
  }
  return all;
}

void DistributedDataParallel::register_comm_hook(std::shared_ptr<CommHook> hook) {
  reducer_->set_comm_hook(std::move(hook));
}

DistributedDataParallel::NoSync DistributedDataParallel::no_sync() {
  return NoSync(reducer_);
}

DistributedDataParallel::NoSync::NoSync(std::shared_ptr<Reducer> reducer)
    : reducer_(std::move(reducer)), was_enabled_(reducer_->set_enabled(false)) {}

DistributedDataParallel::NoSync::~NoSync() {
  reducer_->set_enabled(was_enabled_);
}

void internal::abandon_step(DistributedDataParallel& ddp) {
  ddp.reducer_->abandon_step();
}

const std::vector<internal::Bucket>& internal::buckets_of(const DistributedDataParallel& ddp) {
  return ddp.reducer_->buckets();
}

void broadcast_buffers(nn::Module& module, ProcessGroup& group) {
  broadcast_all(module.named_buffers(), group);
}

}  // namespace lockstep::dist
