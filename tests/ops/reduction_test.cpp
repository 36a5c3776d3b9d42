#include "lockstep/autograd/ops.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

constexpr int reduction_trials = 64;

/// Some of the dimensions, in any order, counted from either end.
Sizes some_dims(Trial& trial, int ndim) {
  Sizes dims = trial.permutation(ndim);
  dims.resize(trial.between(0, ndim));
  for (int64_t& dim : dims) dim -= trial.one_of({0, ndim});
  return dims;
}

template <typename Value>
using Reduction = Value (*)(const Value&, const Dims&, bool);

void check_reduction(Reduction<Tensor> on_tensor, Reduction<Variable> on_variable,
                     reference::Fold fold) {
  for_each_trial(reduction_trials, [&](Trial& trial) {
    const Array input = trial.distinct(trial.sizes());
    const Sizes dims = some_dims(trial, input.ndim());
    const bool keep = trial.coin();
    SCOPED_TRACE("dims " + to_string(to_shape(dims)));
    trial.check({[&](const Tensors& x) { return on_tensor(x[0], to_shape(dims), keep); },
                 [&](const Variables& x) { return on_variable(x[0], to_shape(dims), keep); }},
                {input},
                [&](const Arrays& x) { return reference::reduce(x[0], dims, keep, fold); });
  });

  // Long enough to be cut into blocks.
  for_each_trial(4, [&](Trial& trial) {
    const Array input = trial.uniform({5, 67, 263});
    const Tensor tensor = trial.place(input);
    for (const Sizes& dims : {Sizes{}, {0}, {2}, {0, 1}, {1, 2}, {0, 2}}) {
      EXPECT_TRUE(is_close(on_tensor(tensor, to_shape(dims), false),
                           reference::reduce(input, dims, false, fold), 2e-6));
    }
  });

  const Array spoilt{{3, 3}, {not_a_number, 1, 2, 3, not_a_number, -infinity, infinity, 4, 5}};
  for (const int dim : {0, 1}) {
    EXPECT_TRUE(is_close(on_tensor(upload(spoilt), {dim}, false),
                         reference::reduce(spoilt, {dim}, false, fold)));
  }
  EXPECT_TRUE(is_close(on_tensor(upload({{0, 3}}), {1}, false), {{0}}));
}

TEST(Reduction, Sum) {
  check_reduction(sum, sum, reference::sum);
}

TEST(Reduction, Mean) {
  check_reduction(mean, mean, reference::mean);
}

TEST(Reduction, Max) {
  check_reduction(max, max, reference::max);
}

TEST(Reduction, Min) {
  check_reduction(min, min, reference::min);
}

TEST(Reduction, OfNothing) {
  const Tensor nothing = upload({{2, 0}});
  EXPECT_TRUE(is_close(sum(nothing, {1}), {{2}, {0, 0}}));
  EXPECT_TRUE(is_close(mean(nothing), {{}, {not_a_number}}));
  EXPECT_THROW(max(nothing, {1}), Error);
  EXPECT_THROW(min(nothing), Error);
  EXPECT_THROW(argmax(nothing, 1), Error);
}

TEST(Reduction, OfIntegers) {
  Trial trial(0);
  for (const DType dtype : integer_types) {
    const Array input = trial.integers({7, 33}, dtype == DType::uint8 ? 0 : -255, 255);
    const Tensor x = trial.place(input, dtype);
    const auto by_row = [&](reference::Fold fold) {
      return reference::reduce(input, {1}, false, fold);
    };
    EXPECT_TRUE(is_exactly(sum(x, {1}), by_row(reference::sum), DType::int64));
    EXPECT_TRUE(is_exactly(max(x, {1}), by_row(reference::max), dtype));
    EXPECT_TRUE(is_exactly(min(x, {1}), by_row(reference::min), dtype));
    EXPECT_TRUE(is_exactly(argmax(x, 1), by_row(reference::argmax), DType::int64));
  }
}

TEST(Reduction, ALongSumDoesNotDrift) {
  constexpr double tenth = 0.1F;
  const Tensor tenths = Tensor::full({1'000'000, 2}, tenth, {.device = device()});
  EXPECT_TRUE(is_close(sum(tenths), {{}, {2e6 * tenth}}, 1e-5));
  EXPECT_TRUE(is_close(sum(tenths, {0}), {{2}, {1e6 * tenth, 1e6 * tenth}}, 1e-5));
}

TEST(Reduction, AFloat16MeanSurvivesASumThatWouldOverflow) {
  const Tensor x = Tensor::full({5000}, 100, {.dtype = DType::float16, .device = device()});
  EXPECT_TRUE(is_exactly(mean(x), {{}, {100}}, DType::float16));
}

TEST(Reduction, EqualExtremesShareTheGradient) {
  const Variable x = Variable::parameter(upload({{2, 4}, {5, 1, 5, 5, 2, 2, 2, 2}}));
  sum(12 * max(x, {1}) + 4 * min(x, {1})).backward();
  EXPECT_TRUE(is_close(x.grad(), {{2, 4}, {4, 4, 4, 4, 4, 4, 4, 4}}));

  const Variable y = Variable::parameter(upload({{4}, {7, 0, 7, 3}}));
  max(y).backward();
  EXPECT_TRUE(is_close(y.grad(), {{4}, {0.5, 0, 0.5, 0}}));
}

TEST(Argmax, TakesTheFirstOfEqualValuesAndTheFirstNan) {
  for_each_trial(2 * reduction_trials, [](Trial& trial) {
    Array input = trial.integers(trial.sizes(1), -3, 0);
    for (double& value : input.values) {
      if (value == -3) value = trial.between(0, 3) == 0 ? not_a_number : -infinity;
    }
    const int dim = trial.dim(2 * input.ndim()) - input.ndim();
    const bool keep = trial.coin();
    EXPECT_TRUE(is_exactly(argmax(trial.place(input), dim, keep),
                           reference::reduce(input, {dim}, keep, reference::argmax), DType::int64));
  });
}

TEST(Argmax, TakesTheFirstOfEqualValuesInALongRow) {
  Array input = Array::zeros({100'003});
  input[70'001] = input[70'002] = input[100'002] = 1;
  EXPECT_EQ(argmax(upload(input), 0).item<int64_t>(), 70'001);
}

void check_softmax(Tensor (*on_tensor)(const Tensor&, int),
                   Variable (*on_variable)(const Variable&, int),
                   Array (*expected)(const Array&, int)) {
  for_each_trial(reduction_trials, [&](Trial& trial) {
    const Array input = trial.uniform(trial.sizes(1), -3, 3);
    const int dim = trial.dim(2 * input.ndim()) - input.ndim();
    trial.check({[&](const Tensors& x) { return on_tensor(x[0], dim); },
                 [&](const Variables& x) { return on_variable(x[0], dim); }},
                {input}, [&](const Arrays& x) { return expected(x[0], dim); });
  });

  const Arrays rows{Trial(0).uniform({37, 1001}, -9, 9),  {{1, 3}, {10'000, 10'001, 9'999}},
                    {{1, 3}, {-10'000, -10'001, -9'999}}, {{1, 3}, {0, -200, -infinity}},
                    {{2, 2}, {not_a_number, 1, 2, 3}},    {{0, 3}}};
  for (const Array& input : rows) {
    EXPECT_TRUE(is_close(on_tensor(upload(input), 1), expected(input, 1)));
  }
  EXPECT_TRUE(is_close(on_tensor(upload({{3, 0}}), 1), {{3, 0}}));
}

TEST(Softmax, Softmax) {
  check_softmax(softmax, softmax, reference::softmax);
}

TEST(Softmax, LogSoftmax) {
  check_softmax(log_softmax, log_softmax, reference::log_softmax);
}

}  // namespace
}  // namespace lockstep::testing
