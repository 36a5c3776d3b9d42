#include "lockstep/dist/trace.h"

#include <gmock/gmock.h>

#include "lockstep/dist/ddp.h"
#include "lockstep/dist/slow_link.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/optimizers.h"

#include "dist/ranks.h"

namespace lockstep::dist {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::on_ranks;

std::vector<std::string> names_in(const std::vector<Span>& spans, bool of_collectives) {
  std::vector<std::string> names;
  for (const Span& span : spans) {
    if ((span.activity == Activity::collective) == of_collectives) names.push_back(span.name);
  }
  return names;
}

TEST(Tracer, RecordsNothingOutsideAStep) {
  on_ranks(2, [](ProcessGroup& group) {
    Tracer tracer(group);
    EXPECT_EQ(tracer.run(Activity::data, [] { return 7; }), 7);
    tracer.barrier().wait();
    EXPECT_THAT(tracer.take_spans(), IsEmpty());
  });
}

TEST(Tracer, AWaitCutsTheSpanAroundItInTwo) {
  on_ranks(2, [](ProcessGroup& group) {
    SlowLink link(group, {.latency = 20ms});
    Tracer tracer(link);
    tracer.begin_step(4);
    tracer.run(Activity::forward, [&] {
      const Work work = tracer.all_reduce(Tensor::zeros({5}));
      work.wait();
      work.wait();
    });
    tracer.end_step();

    const std::vector<Span> spans = tracer.take_spans();
    EXPECT_THAT(names_in(spans, false),
                ElementsAre("forward", "wait for all_reduce(float32[5])", "forward"));
    ASSERT_THAT(names_in(spans, true), ElementsAre("all_reduce(float32[5])"));
    const Span collective = *std::ranges::find(spans, Activity::collective, &Span::activity);
    EXPECT_GE(collective.end - collective.begin, 0.02);
    EXPECT_LE(collective.end, spans.back().begin);
    EXPECT_EQ(collective.bytes, 20);
    EXPECT_EQ(collective.step, 4);
    EXPECT_THAT(tracer.take_spans(), IsEmpty());
  });
}

TEST(Tracer, BackwardEndsBeforeTheBucketsAreAwaited) {
  on_ranks(2, [](ProcessGroup& group) {
    Tracer tracer(group);
    Rng rng;
    nn::Linear layer({.in = 100, .out = 2}, rng);
    DistributedDataParallel ddp(layer, tracer, {.sync = SyncMode::naive});
    ASSERT_EQ(ddp.buckets().size(), 2);
    EXPECT_THAT(ddp.buckets()[0].parameters, ElementsAre("bias"));
    EXPECT_EQ(ddp.buckets()[1].bytes, 258 * 4);

    tracer.begin_step(1);
    tracer.backward(sum(ddp(Tensor::full({1, 100}, group.rank()))));
    EXPECT_THAT(names_in(tracer.take_spans(), false),
                ElementsAre("backward", "wait for bucket 0: all_reduce(float32[64], average)",
                            "wait for bucket 1: all_reduce(float32[258], average)"));
    EXPECT_THAT(layer.parameters()[0].grad().to_vector(), ::testing::Each(0.5));
  });
}

TEST(Tracer, ASingleBucketOverlapsNothing) {
  on_ranks(2, [](ProcessGroup& group) {
    Tracer tracer(group);
    Rng rng;
    nn::Linear layer({.in = 4, .out = 2}, rng);
    DistributedDataParallel ddp(layer, tracer);
    for (int step = 1; step <= 20; ++step) {
      tracer.begin_step(step);
      tracer.backward(sum(ddp(Tensor::zeros({1, 4}))));
      const std::vector<Span> spans = tracer.take_spans();
      ASSERT_EQ(spans.size(), 3);
      EXPECT_EQ(spans[1].activity, Activity::wait);
      EXPECT_EQ(spans[1].begin, spans[0].end);
      EXPECT_GE(spans[2].begin, spans[0].end);
    }
  });
}

TEST(Tracer, AnExceptionClosesItsSpan) {
  on_ranks(1, [](ProcessGroup& group) {
    Tracer tracer(group);
    tracer.begin_step(1);
    EXPECT_THROW(tracer.run(Activity::data, [] { throw Error("no batch"); }), Error);
    tracer.run(Activity::forward, [] {});
    EXPECT_THAT(names_in(tracer.take_spans(), false), ElementsAre("data", "forward"));
  });
}

TEST(Trace, RankZeroGetsAllSpansOnOneClock) {
  on_ranks(3, [](ProcessGroup& group) {
    const double begin = 1000.0 + group.rank();
    const Trace trace =
        gather_trace(group, {{Activity::wait, "a \"name\"\n", 9, begin, begin + 0.25}});
    ASSERT_EQ(trace.spans_by_rank.size(), group.rank() == 0 ? 3 : 0);
    if (group.rank() != 0) return;
    EXPECT_EQ(trace.spans_by_rank[0].at(0).begin, 0);
    EXPECT_THAT(to_chrome_trace(trace),
                HasSubstr(R"({"ph":"X","cat":"wait","name":"a \u0022name\u0022\u000a","pid":2,)"
                          R"("tid":2,"ts":2000000,"dur":250000,"args":{"step":9}})"));
  });
}

TEST(Trace, OfAUsersOwnLoop) {
  on_ranks(2, [](ProcessGroup& group) {
    Rng rng;
    nn::Linear model({.in = 4, .out = 2}, rng);
    nn::Sgd sgd(model.parameters(), {.lr = 0.1});
    const Tensor input = randn({8, 4}, rng);

    dist::SlowLink link(group, {.latency = 1ms, .megabits_per_second = 1000});
    dist::Tracer tracer(link);
    dist::DistributedDataParallel ddp(model, tracer);

    for (int step = 1; step <= 3; ++step) {
      tracer.begin_step(step);
      sgd.zero_grad();
      tracer.backward(tracer.run(dist::Activity::forward, [&] { return mean(ddp(input)); }));
      tracer.run(dist::Activity::optimizer, [&] { sgd.step(); });
      tracer.end_step();
    }
    const std::string json = dist::to_chrome_trace(dist::gather_trace(group, tracer.take_spans()));
    if (group.rank() != 0) return;
    EXPECT_THAT(json, ::testing::ContainsRegex(
                          R"("collective","name":"bucket 0[^}]*"pid":1[^}]*"step":3)"));
  });
}

}  // namespace
}  // namespace lockstep::dist
