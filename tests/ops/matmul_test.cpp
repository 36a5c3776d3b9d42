#include "lockstep/autograd/ops.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

Operation product() {
  return both_forms([](const auto& x) { return matmul(x[0], x[1]); });
}

Array expected_product(const Arrays& x) {
  return reference::matmul(x[0], x[1]);
}

Array transposed(const Array& matrix) {
  return reference::permute(matrix, {1, 0});
}

Sizes joined(Sizes batch, const Sizes& matrix) {
  for (const int64_t size : matrix) batch.push_back(size);
  return batch;
}

TEST(Matmul, BroadcastsBatchesAndTakesVectors) {
  for_each_trial(96, [](Trial& trial) {
    const Sizes batch{trial.between(1, 3), trial.between(1, 3)};
    const int64_t depth = trial.between(1, 5);
    const auto operand = [&](const Sizes& matrix) {
      const bool vector = trial.between(0, 3) == 0;
      return trial.uniform(vector ? Sizes{depth} : joined(trial.narrowed(batch), matrix));
    };
    trial.check(product(),
                {operand({trial.between(1, 4), depth}), operand({depth, trial.between(1, 4)})},
                expected_product);
  });
}

TEST(Matmul, AtSizesAroundTheBlocksOfItsKernels) {
  for_each_trial(48, [](Trial& trial) {
    const Sizes sizes{1, 2, 7, 16, 31, 64, 65, 130};
    const int64_t rows = trial.one_of(sizes);
    const int64_t depth = trial.one_of(joined(sizes, {531}));
    const int64_t columns = trial.one_of(sizes);
    const Array a = trial.uniform({rows, depth});
    const Array b = trial.uniform({depth, columns});
    const Array upstream = trial.uniform({rows, columns});
    trial.check(product(), {a, b},
                Outcome{reference::matmul(a, b),
                        upstream,
                        {reference::matmul(upstream, transposed(b)),
                         reference::matmul(transposed(a), upstream)}});
  });
}

TEST(Matmul, OfManyRows) {
  for_each_trial(6, [](Trial& trial) {
    const int64_t depth = trial.one_of({3, 259});
    const Array a = trial.uniform({771, depth});
    const Array b = trial.uniform({depth, depth == 3 ? 197 : 2});
    const Array upstream = trial.uniform({771, b.sizes[1]});
    trial.check(product(), {a, b},
                Outcome{reference::matmul(a, b),
                        upstream,
                        {reference::matmul(upstream, transposed(b)),
                         reference::matmul(transposed(a), upstream)}});
  });
}

TEST(Matmul, OfEmptyOperands) {
  Trial trial(0);
  trial.check(product(), {{{3, 0}}, {{0, 4}}}, expected_product);
  trial.check(product(), {{{0, 3}}, trial.uniform({3, 4})}, expected_product);
  trial.check(product(), {trial.uniform({2, 3}), {{3, 0}}}, expected_product);
  trial.check(product(), {{{0, 2, 3}}, trial.uniform({3, 4})}, expected_product);
}

TEST(Matmul, OfExpandedOperands) {
  Trial trial(0);
  trial.check(
      both_forms([](const auto& x) { return matmul(x[0].expand({4, 3}), x[1].expand({3, 5})); }),
      {trial.uniform({3}), trial.uniform({3, 1})}, [](const Arrays& x) {
        return reference::matmul(reference::expand(x[0], {4, 3}), reference::expand(x[1], {3, 5}));
      });
}

TEST(Matmul, SpreadsANanAlongItsRowOnly) {
  Trial trial(0);
  Array a = trial.uniform({5, 19});
  a[2 * 19 + 7] = not_a_number;
  trial.check({product().on_tensors}, {a, Array::zeros({19, 17})}, expected_product);
}

TEST(Linear, WithAndWithoutBias) {
  const Operation layer{.on_variables = [](const Variables& x) {
    return linear(x[0], x[1], x.size() == 3 ? x[2] : Variable());
  }};
  const auto expected = [](const Arrays& x) {
    const Array unbiased = reference::matmul(x[0], transposed(x[1]));
    return x.size() == 3 ? reference::apply(unbiased, x[2], std::plus()) : unbiased;
  };
  for_each_trial(48, [&](Trial& trial) {
    const Array input = trial.uniform(trial.sizes(1));
    const int64_t features = trial.between(1, 5);
    Arrays inputs{input, trial.uniform({features, input.sizes.back()})};
    if (trial.coin()) inputs.push_back(trial.uniform({features}));
    trial.check(layer, inputs, expected);
  });

  Trial trial(0);
  trial.check(layer, {{{0, 3}}, trial.uniform({2, 3}), trial.uniform({2})}, expected);
}

}  // namespace
}  // namespace lockstep::testing
