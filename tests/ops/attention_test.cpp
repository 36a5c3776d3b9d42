#include "lockstep/autograd/attention.h"

#include <algorithm>
#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/tensor/cpu.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

Array swap_last_two(const Array& x) {
  Sizes order;
  order.reserve(x.ndim());
  for (int dim = 0; dim < x.ndim(); ++dim) order.push_back(dim);
  std::swap(order[x.ndim() - 1], order[x.ndim() - 2]);
  return reference::permute(x, order);
}

/// The softmax of the scores, and zeros where a query sees no key. `terms` are added to the scores.
Array attention_weights(const Array& query, const Array& key, const Array& terms, bool is_causal,
                        double scale) {
  Array scores =
      reference::apply(reference::matmul(query, swap_last_two(key)), terms,
                       [&](double product, double term) { return product * scale + term; });
  const int64_t keys = scores.sizes.back();
  const int64_t queries = scores.sizes[scores.ndim() - 2];
  for (int64_t i = 0; i < scores.numel(); ++i) {
    if (is_causal && i % keys > i / keys % queries) scores[i] = -infinity;
  }
  return reference::apply(reference::softmax(scores, scores.ndim() - 1),
                          [](double weight) { return std::isnan(weight) ? 0 : weight; });
}

/// By the formulas, for operands that are too large for central differences and do not broadcast.
Outcome attention_outcome(const Arrays& x, const Array& terms, bool is_causal,
                          const Array& upstream) {
  const double scale = 1 / std::sqrt(x[0].sizes.back());
  const Array weights = attention_weights(x[0], x[1], terms, is_causal, scale);
  const Array weight_grads = reference::matmul(upstream, swap_last_two(x[2]));
  const Array means = reference::reduce(reference::apply(weights, weight_grads, std::multiplies()),
                                        {weights.ndim() - 1}, true, reference::sum);
  const Array grads = reference::apply(weights, reference::apply(weight_grads, means, std::minus()),
                                       [&](double a, double b) { return a * b * scale; });
  return {reference::matmul(weights, x[2]),
          upstream,
          {reference::matmul(grads, x[1]), reference::matmul(swap_last_two(grads), x[0]),
           reference::matmul(swap_last_two(weights), upstream)}};
}

Operation attention_with(const AttentionOptions& options) {
  return {.on_variables = [options](const Variables& x) {
    return scaled_dot_product_attention(x[0], x[1], x[2], options);
  }};
}

Array terms_of(const Array& allowed) {
  return reference::apply(allowed, [](double allows) { return allows != 0 ? 0 : -infinity; });
}

TEST(Attention, BroadcastsAndGivesAFloatMaskItsGradient) {
  for_each_trial(16, [](Trial& trial) {
    const Sizes heads{trial.between(1, 2), trial.between(1, 2)};
    const int64_t queries = trial.between(1, 4);
    const int64_t keys = trial.between(1, 4);
    const int64_t depth = trial.between(1, 3);
    const auto operand = [&](Sizes sizes, int64_t rows, int64_t columns) {
      sizes.insert(sizes.end(), {rows, columns});
      return trial.uniform(sizes);
    };
    const Array query = operand(trial.narrowed(heads), queries, depth);
    const Array key = operand(heads, keys, depth);
    const Array value = operand(trial.narrowed(heads), keys, trial.between(1, 3));
    const Array mask = trial.uniform(trial.narrowed({heads[0], heads[1], queries, keys}));
    const bool is_causal = trial.coin();
    trial.check(
        {.on_variables =
             [&](const Variables& x) {
               return scaled_dot_product_attention(x[0], x[1], x[2], {x[3], is_causal, 0.7});
             }},
        {query, key, value, mask}, [&](const Arrays& x) {
          return reference::matmul(attention_weights(x[0], x[1], x[3], is_causal, 0.7), x[2]);
        });
  });
}

struct AttentionSizes {
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
  bool is_causal;
  bool has_mask;
};

class AttentionAroundBlocks : public ::testing::TestWithParam<AttentionSizes> {};

TEST_P(AttentionAroundBlocks, MatchesTheFormulas) {
  const auto [queries, keys, depth, width, is_causal, has_mask] = GetParam();
  Trial trial(static_cast<int>(queries + keys));
  const Arrays x{trial.uniform({queries, depth}, -3, 3), trial.uniform({keys, depth}, -3, 3),
                 trial.uniform({keys, width})};
  Array allowed = trial.integers({queries, keys}, has_mask ? 0 : 1, 2);
  // The first query sees no key, and the second only the last.
  if (has_mask) std::fill_n(allowed.values.begin(), 2 * keys - 1, 0);
  const Variable mask = has_mask ? Variable(trial.place(allowed, DType::uint8)) : Variable();
  trial.check(attention_with({mask, is_causal}), x,
              attention_outcome(x, terms_of(allowed), is_causal, trial.uniform({queries, width})));
}

INSTANTIATE_TEST_SUITE_P(Sizes, AttentionAroundBlocks,
                         ::testing::Values(AttentionSizes{17, 17, 70, 67, false, false},
                                           AttentionSizes{100, 5, 3, 17, false, true},
                                           AttentionSizes{5, 260, 17, 3, false, true},
                                           AttentionSizes{70, 40, 4, 5, true, true},
                                           AttentionSizes{35, 70, 5, 4, true, false},
                                           AttentionSizes{258, 258, 2, 1, true, false}));

TEST(Attention, TakesAMaskOfHugeOrInfiniteTerms) {
  Trial trial(0);
  const Arrays x{trial.uniform({3, 4}), trial.uniform({2, 4}), trial.uniform({2, 5})};
  const double lowest = std::numeric_limits<float>::lowest();
  const Array terms{{3, 2}, {-infinity, -infinity, lowest, lowest, lowest, 0}};
  trial.check(attention_with({upload(terms)}), x,
              attention_outcome(x, terms, false, trial.uniform({3, 5})));
}

TEST(Attention, PassesANanOn) {
  Trial trial(0);
  const Array query{{2, 1}, {not_a_number, 0}};
  const Variable result = scaled_dot_product_attention(upload(query), upload({{2, 1}, {1, 2}}),
                                                       upload({{2, 1}, {3, 5}}));
  EXPECT_TRUE(is_close(result.value(), {{2, 1}, {not_a_number, 4}}));
}

TEST(Attention, OfNoQueriesOrNoKeys) {
  Trial trial(0);
  const Array some = trial.uniform({3, 2});
  const Array none{{0, 2}};
  const Array zeros = Array::zeros({3, 2});
  trial.check(attention_with({}), {some, none, none}, Outcome{zeros, some, {zeros, none, none}});
  trial.check(attention_with({}), {none, some, some}, Outcome{none, none, {none, zeros, zeros}});
}

TEST(Attention, OfPackedProjectionsHasTheBitsOfTheirSlices) {
  for_each_trial(4, [](Trial& trial) {
    const Tensor packed = trial.place(trial.uniform({2, 5, 18}));
    const Tensor upstream = trial.place(trial.uniform({2, 5, 6}));
    const Variable whole = Variable::parameter(packed);
    const Variable fused = autograd::internal::packed_attention(whole, 2, {.is_causal = true});
    fused.backward({upstream});

    const Variable sliced = Variable::parameter(packed);
    const Variable parts = sliced.reshape({2, 5, 3, 2, 3}).permute({2, 0, 3, 1, 4});
    const Variable plain = scaled_dot_product_attention(parts.select(0, 0), parts.select(0, 1),
                                                        parts.select(0, 2), {.is_causal = true});
    plain.transpose(1, 2).flatten(2).backward({upstream});
    EXPECT_EQ(fused.value().to_vector(), plain.value().transpose(1, 2).to_vector());
    EXPECT_EQ(whole.grad().to_vector(), sliced.grad().to_vector());
  });
}

/// The most bytes that forward and backward hold at once, besides the input.
size_t peak_bytes_of_attention(int64_t tokens) {
  const Variable x = Variable::parameter(Tensor::ones({tokens, 2}, {.device = device()}));
  const Variable padding = Tensor::ones({1, tokens}, {DType::uint8, device()});
  // The peak cannot be reset, so this fills the memory up to it.
  const MemoryStats earlier = memory_stats(device());
  const auto slack = static_cast<int64_t>(earlier.peak_used_bytes - earlier.used_bytes);
  const Tensor ballast = Tensor::empty({slack}, {DType::uint8, device()});
  const size_t before = memory_stats(device()).used_bytes;
  sum(scaled_dot_product_attention(x, x, x, {.mask = padding, .is_causal = true})).backward();
  const size_t peak = memory_stats(device()).peak_used_bytes;
  EXPECT_NEAR(mean(x.grad()).item(), 1, 1e-4);
  return peak - before;
}

TEST(Attention, TakesMemoryInProportionToTheSequence) {
  const int threads = cpu::threads();
  cpu::set_threads(1);  // Each has working memory of a fixed size.
  const size_t shorter = peak_bytes_of_attention(256);
  const size_t longer = peak_bytes_of_attention(768);
  cpu::set_threads(threads);
  EXPECT_LE(longer, 3 * shorter);
  EXPECT_LT(longer, 768 * 768);  // A byte for each score.
}

TEST(Attention, FollowsAutocast) {
  Trial trial(0, DType::float16);
  const Array x = trial.uniform({3, 4});
  const Variable leaf = Variable::parameter(upload(x));
  const Autocast scope(DType::float16);
  const Variable result = scaled_dot_product_attention(leaf, leaf, leaf);
  EXPECT_EQ(result.value().dtype(), DType::float16);
  EXPECT_TRUE(is_close(result.value(),
                       reference::matmul(attention_weights(x, x, {{}, {0}}, false, 0.5), x)));
  sum(result).backward();
  EXPECT_EQ(leaf.grad().dtype(), DType::float32);
}

TEST(Attention, NamesWhatIsWrongWithItsOperands) {
  const auto ones = [](const Shape& shape, DType dtype = DType::float32) {
    return Variable(Tensor::ones(shape, {dtype, device()}));
  };
  const auto fails = [](const char* words, const Variables& x, const AttentionOptions& options) {
    EXPECT_THAT([&] { scaled_dot_product_attention(x[0], x[1], x[2], options); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(words)));
  };
  const Variable x = ones({2, 3, 4});
  fails("got [2, 3, 4], [2, 3, 5] and [2, 3, 4]", {x, ones({2, 3, 5}), x}, {});
  fails("got [2, 3, 4], [2, 3, 4] and [2, 2, 4]", {x, x, ones({2, 2, 4})}, {});
  fails("undefined", {x, x, {}}, {});
  fails("float16", {x, x, ones({2, 3, 4}, DType::float16)}, {});
  fails("scores' shape [2, 3, 3], but got [3, 4]", {x, x, x}, {ones({3, 4})});
  fails("mask, but got int64", {x, x, x}, {ones({3, 3}, DType::int64)});
  fails("finite scale", {x, x, x}, {.scale = infinity});
}

}  // namespace
}  // namespace lockstep::testing
