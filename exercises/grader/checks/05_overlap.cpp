#include <algorithm>
#include <set>

#include "averaging.h"

namespace grader {
namespace {

/// It gives the probe model four buckets.
constexpr int64_t bucket_bytes = 400;

void check_averages(int steps, Usage usage) {
  for (const int64_t limit : {bucket_bytes, int64_t{1}, int64_t{1'000'000}}) {
    const SetUp set_up = [&](ProbeModel& model, SimulatedGroup& group) {
      const std::shared_ptr<DataParallel> parallel =
          make_data_parallel(model, group, limit, make_all_reduce_hook(group));
      return [parallel] { parallel->finish_backward(); };
    };
    expect_averages(set_up, steps, usage, " and buckets of " + count_of(limit, "byte"));
  }
}

void check_start() {
  expect_state_of_rank_zero([](ProbeModel& model, SimulatedGroup& group) {
    make_data_parallel(model, group, bucket_bytes, make_all_reduce_hook(group));
  });
}

void check_hook() {
  begin_case("2 ranks");
  simulate(2, [](SimulatedGroup& group) {
    ProbeModel model(0);
    std::vector<int> indices;
    const auto parallel =
        make_data_parallel(model, group, bucket_bytes, [&](int index, Tensor flat) {
          indices.push_back(index);
          return group.all_reduce(std::move(flat));
        });
    model.backward(group.rank(), 0);
    parallel->finish_backward();
    std::vector<int> expected(plan_buckets(model, bucket_bytes).size());
    std::ranges::generate(expected, [index = 0]() mutable { return index++; });
    if (indices != expected) {
      fail(fmt::format("Rank {}'s hook gets the buckets {}, but should get {}.", group.rank(),
                       indices, expected));
    }
  });
}

/// How many buckets, from the first on, have no parameter but those that are `ready`.
int full_buckets(const ProbeModel& model, const std::set<std::string>& ready) {
  const std::vector<Bucket> buckets = plan_buckets(model, bucket_bytes);
  const auto is_ready = [&](const Variable& each) { return ready.contains(model.name_of(each)); };
  const auto is_full = [&](const Bucket& bucket) { return std::ranges::all_of(bucket, is_ready); };
  return static_cast<int>(std::ranges::find_if_not(buckets, is_full) - buckets.begin());
}

/// `moment` is such as "In step 1, when backward reaches conv_bias, rank 0".
void expect_under_way(const std::string& moment, int step, int started, int full, int waits) {
  if (waits > 0) {
    fail(fmt::format("{} has waited for {} already.", moment, count_of(waits, "all-reduce")),
         "a wait() inside backward stops the computing, so nothing overlaps. Keep the Work, and "
         "wait in finish_backward().");
  }
  if (started == full) return;
  const std::string problem =
      fmt::format("{} has {}, but has started {}.", moment, count_of(full, "full bucket"), started);
  if (step > 0) fail(problem, "the count of ready gradients is not reset after a step.");
  if (started > 0)
    fail(problem,
         "a full bucket is left waiting. One gradient can release several buckets, so start them "
         "in a loop.");
  fail(problem,
       "nothing starts until finish_backward(). Start from on_grad_ready(), and keep its "
       "HookHandle: the hook lasts only as long as that does.");
}

void check_overlap(Usage usage) {
  begin_case(usage == Usage::all ? "2 ranks"
                                 : "2 ranks, of which rank 1 fills its last bucket first");
  simulate(2, [&](SimulatedGroup& group) {
    ProbeModel model(0);
    int started = 0;
    const auto parallel =
        make_data_parallel(model, group, bucket_bytes, [&](int index, Tensor flat) {
          ++started;
          return make_all_reduce_hook(group)(index, std::move(flat));
        });
    for (int step = 0; step < 2; ++step) {
      started = 0;
      const int earlier_waits = group.traffic().waits;
      std::set<std::string> ready;
      const auto inspect = [&](const std::string& event) {
        expect_under_way(
            fmt::format("In step {}, when backward {}, rank {}", step + 1, event, group.rank()),
            step, started, full_buckets(model, ready), group.traffic().waits - earlier_waits);
      };
      model.zero_grad();
      model.backward(group.rank(), step, usage, [&](const std::string& layer) {
        inspect("reaches " + layer);
        if (usage == Usage::all && group.rank() == 0 && step == 0) {
          note(fmt::format("backward reaches {:14} with {} under way", layer,
                           count_of(started, "bucket")));
        }
        ready.insert(layer);
      });
      inspect("ends");
      parallel->finish_backward();
    }
  });
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"every rank starts from rank 0's model", check_start, "broadcast_state() is not called."},
      {"the hook gets each bucket once, in order", check_hook,
       "hand each bucket of plan_buckets() to the hook, in place of calling all_reduce() yourself. "
       "Keep the hook by value, and let each gradient's function capture its bucket's index by "
       "value."},
      {"every gradient becomes the mean over the ranks", [] { check_averages(1, Usage::all); },
       "a bucket starts before all its gradients are ready."},
      {"the next steps work too", [] { check_averages(3, Usage::all); },
       "finish_backward() must forget this step's counts and Works."},
      {"the buckets travel while backward goes on", [] { check_overlap(Usage::all); }, ""},
      {"ranks may finish their gradients in different orders",
       [] {
         check_averages(2, Usage::in_other_order);
         check_overlap(Usage::in_other_order);
       },
       "a bucket starts as soon as it is full. It must also wait for all the buckets before it."},
      {"a parameter that a rank did not use counts as zeros",
       [] { check_averages(3, Usage::not_all); },
       "a bucket with an unused parameter never fills. finish_backward() must start those that "
       "are left, in order."},
  };
}

}  // namespace grader
