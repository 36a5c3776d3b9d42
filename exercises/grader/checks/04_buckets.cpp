#include <algorithm>

#include "averaging.h"
#include "compare.h"

namespace grader {
namespace {

using Names = std::vector<std::string>;

std::vector<Names> names_in(const std::vector<Bucket>& buckets, const ProbeModel& model) {
  std::vector<Names> names;
  for (const Bucket& bucket : buckets) {
    names.emplace_back();
    for (const Variable& parameter : bucket) names.back().push_back(model.name_of(parameter));
  }
  return names;
}

int64_t bytes_of(const Variable& parameter) {
  return static_cast<int64_t>(parameter.value().nbytes());
}

void expect_each_once(const std::vector<Names>& buckets, const ProbeModel& model,
                      const std::string& plan) {
  Names found;
  for (const Names& bucket : buckets) {
    if (bucket.empty()) {
      fail("A bucket is empty." + plan,
           "a bucket is closed before it has a parameter, when the next one is over the limit.");
    }
    found.insert(found.end(), bucket.begin(), bucket.end());
  }
  if (std::ranges::count(found, "frozen") > 0) {
    fail("A bucket has the frozen parameter." + plan,
         "a parameter whose requires_grad() is false never gets a gradient. Leave it out.");
  }
  Names expected;
  for (const auto& [name, parameter] : model.trainable()) {
    expected.insert(expected.begin(), name);
    if (const int64_t count = std::ranges::count(found, name); count != 1) {
      fail(fmt::format("{} is in {}.{}", name, count_of(count, "bucket"), plan),
           "the last bucket is dropped, or the parameter that did not fit into a full one.");
    }
  }
  if (found != expected) {
    fail(
        fmt::format("The parameters should be in the order {}.{}", fmt::join(expected, ", "), plan),
        "backward finishes the last layer's gradients first, so go from the last to the first.");
  }
}

void expect_filled(const std::vector<Bucket>& buckets, int64_t limit, const std::string& plan) {
  for (size_t index = 0; index < buckets.size(); ++index) {
    int64_t bytes = 0;
    for (const Variable& parameter : buckets[index]) bytes += bytes_of(parameter);
    if (bytes > limit && buckets[index].size() > 1) {
      fail(fmt::format("Bucket {} has {} bytes.{}", index, bytes, plan),
           "elements are counted in place of bytes, or the limit is tested after adding.");
    }
    if (index + 1 < buckets.size() && bytes + bytes_of(buckets[index + 1].front()) <= limit) {
      fail(fmt::format("Bucket {} has {} bytes, so the next parameter's {} would fit.{}", index,
                       bytes, bytes_of(buckets[index + 1].front()), plan),
           "the count of bytes does not start again with each bucket, or a bucket may not be "
           "exactly full.");
    }
  }
}

void check_plans() {
  for (const int64_t limit : {1'000'000, 1000, 384, 300, 1}) {
    begin_case("buckets of " + count_of(limit, "byte"));
    const ProbeModel model(0);
    const std::vector<Bucket> buckets = plan_buckets(model, limit);
    const std::vector<Names> names = names_in(buckets, model);
    std::string plan;
    for (size_t index = 0; index < names.size(); ++index) {
      plan += fmt::format("\nBucket {}: {}", index, fmt::join(names[index], ", "));
    }
    expect_each_once(names, model, plan);
    expect_filled(buckets, limit, plan);
  }
}

void check_flattening() {
  for (const Usage usage : {Usage::all, Usage::not_all}) {
    begin_case(usage == Usage::all ? "one bucket of all trainable parameters"
                                   : "a bucket in which two parameters have no gradient");
    const ProbeModel model(0);
    model.backward(1, 1, usage);
    Bucket bucket;
    std::vector<Tensor> pieces;
    for (const nn::NamedVariable& parameter : model.trainable()) {
      const Tensor gradient = ProbeModel::gradient(parameter, 1, 1, usage);
      bucket.push_back(parameter.variable);
      pieces.push_back(gradient.defined() ? gradient.reshape({-1})
                                          : Tensor::zeros({parameter.variable.value().numel()}));
    }
    expect_equal("The flat vector", flatten_gradients(bucket), cat(pieces));

    unflatten_gradients(cat(pieces) + 1, bucket);
    for (size_t i = 0; i < bucket.size(); ++i) {
      const Tensor before = pieces[i].reshape(bucket[i].shape());
      expect_equal(
          "After unflatten_gradients(), the gradient of " + model.name_of(bucket[i]),
          bucket[i].grad(), before + 1,
          {{before,
            "it is unchanged. The values went into a copy, which is what reshape() "
            "gives for a channels-last tensor."},
           {2 * before + 1, "the values are added to the gradient, and should replace it."}});
    }
  }
}

void check_averages() {
  for (const int64_t limit : {400, 1, 1'000'000}) {
    const SetUp set_up = [&](ProbeModel& model, SimulatedGroup& group) {
      return [&group, buckets = plan_buckets(model, limit)] { average_buckets(buckets, group); };
    };
    for (const Usage usage : {Usage::all, Usage::not_all}) {
      expect_averages(set_up, 2, usage, " and buckets of " + count_of(limit, "byte"));
    }
  }
}

void check_traffic() {
  begin_case("3 ranks and buckets of 400 bytes");
  simulate(3, [](SimulatedGroup& group) {
    const ProbeModel model(0);
    model.backward(group.rank(), 0);
    const std::vector<Bucket> buckets = plan_buckets(model, 400);
    average_buckets(buckets, group);
    if (const size_t calls = group.traffic().calls.size(); calls != buckets.size()) {
      fail(fmt::format("Rank {} makes {} for {} buckets.", group.rank(),
                       count_of(static_cast<int64_t>(calls), "call"), buckets.size()),
           "flatten each bucket, and all-reduce that vector.");
    }
    if (const int waits = group.traffic().calls.back()->earlier_waits; waits > 0) {
      fail(fmt::format("Rank {} waits for {} before it starts the last.", group.rank(),
                       count_of(waits, "all-reduce")));
    }
  });
}

}  // namespace

std::vector<Check> checks() {
  return {
      {"the buckets follow backward, and are as full as the limit allows", check_plans, ""},
      {"gradients go into one vector, and back", check_flattening,
       "each gradient's elements follow those of the one before, and a missing one is zeros."},
      {"every gradient becomes the mean over the ranks", check_averages,
       "each bucket's vector must go back to that bucket, after its wait()."},
      {"each bucket is one all-reduce, and all are under way together", check_traffic,
       "the link idles while the rank copies. Start all the all-reduces, and then wait for them."},
  };
}

}  // namespace grader
