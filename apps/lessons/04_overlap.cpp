// Lesson 4. Three ways to average the gradients, each faster than the one before: first by hand,
// and then as the engine's three modes. They are timed on a simulated network.

#include "lockstep/dist/slow_link.h"

#include "04_timing.h"
#include "lesson.h"

using namespace lockstep;

namespace {

constexpr dist::LinkOptions network{.latency = std::chrono::milliseconds(3),
                                    .megabits_per_second = 1000};
constexpr int64_t layers_per_bucket = 2;
constexpr int64_t bucket_size = layers_per_bucket * lesson::numbers_per_layer;
constexpr auto average = dist::ReduceOp::average;

// Below, `group` is a Tracer: a process group that notes when things happen. Its backward(loss) is
// loss.backward(), timed.

/// An all-reduce for each parameter tensor. Each pays the latency, however small it is.
void one_by_one(nn::Module& model, dist::Tracer& group) {
  lesson::time_backward("by hand: one by one", model, group, [&](const Variable& loss) {
    group.backward(loss);
    for (const Variable& parameter : model.parameters()) {
      group.all_reduce(parameter.grad(), average).wait();
    }
  });
}

/// The gradients of several parameters, side by side in one tensor.
struct Bucket {
  Tensor flat = Tensor::zeros({bucket_size});
  int64_t filled = 0;
  std::vector<Variable> parameters;
  size_t ready = 0;  ///< How many of their gradients backward has finished.
};

/// Backward reaches the last layer first, so that layer goes in the first bucket.
std::vector<Bucket> make_buckets(const nn::Module& model) {
  std::vector<Bucket> buckets(1);
  for (auto rest = model.parameters(); !rest.empty(); rest.pop_back()) {
    Variable& parameter = rest.back();
    const int64_t size = parameter.shape().numel();
    if (buckets.back().filled + size > bucket_size) buckets.emplace_back();
    Bucket& bucket = buckets.back();
    // Backward copies each gradient into the bucket, and the optimiser reads it there.
    parameter.keep_grad_in(
        bucket.flat.as_strided(parameter.shape(), parameter.value().strides(), bucket.filled));
    bucket.filled += size;
    bucket.parameters.push_back(parameter);
  }
  return buckets;
}

/// The same bytes in fewer all-reduces. But the link is still idle during backward.
void in_buckets(nn::Module& model, dist::Tracer& group) {
  const std::vector<Bucket> buckets = make_buckets(model);
  lesson::time_backward("by hand: buckets", model, group, [&](const Variable& loss) {
    group.backward(loss);
    for (const Bucket& bucket : buckets) group.all_reduce(bucket.flat, average).wait();
  });
}

/// A hook sends each bucket as soon as its last gradient is there, and backward goes on.
void with_hooks(nn::Module& model, dist::Tracer& group) {
  std::vector<Bucket> buckets = make_buckets(model);
  std::vector<dist::Work> under_way;
  std::vector<HookHandle> hooks;
  for (Bucket& bucket : buckets) {
    for (Variable& parameter : bucket.parameters) {
      hooks.push_back(parameter.on_grad_ready([&] {
        if (++bucket.ready < bucket.parameters.size()) return;
        under_way.push_back(group.all_reduce(bucket.flat, average));
        bucket.ready = 0;
      }));
    }
  }
  lesson::time_backward("by hand: hooks", model, group, [&](const Variable& loss) {
    group.backward(loss);
    for (const dist::Work& work : std::exchange(under_way, {})) work.wait();
  });
}

void by_the_engine(const char* name, dist::SyncMode mode, dist::Tracer& group) {
  nn::Sequential model = lesson::make_model();
  const double bucket_mb = bucket_size * sizeof(float) / double{1 << 20};
  dist::DistributedDataParallel ddp(model, group, {.sync = mode, .bucket_mb = bucket_mb});
  lesson::time_backward(name, model, group,
                        [&](const Variable& loss) { group.backward(ddp.track(loss)); });
}

}  // namespace

const char* const lesson::summary = "Lesson 4: buckets, hooks and overlap, on a simulated link.";

void lesson::teach() {
  fmt::print("Two ranks on a simulated link: {} ms of latency, {} Mbit/s. Times are in ms.\n\n",
             network.latency.count() * 1000, network.megabits_per_second);
  print_heading();
  on_ranks(2, [](dist::ProcessGroup& real_group) {
    dist::SlowLink link(real_group, network);
    dist::Tracer group(link);
    for (const auto way : {one_by_one, in_buckets, with_hooks}) {
      nn::Sequential model = make_model();
      way(model, group);
    }
    by_the_engine("engine: naive", dist::SyncMode::naive, group);
    by_the_engine("engine: bucketed", dist::SyncMode::bucketed, group);
    by_the_engine("engine: overlap", dist::SyncMode::overlap, group);
  });
}
