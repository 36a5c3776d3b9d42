#include <numeric>
#include <utility>

#include "lockstep/autograd/ops.h"

#include "ops/harness.h"

namespace lockstep::testing {
namespace {

constexpr int shaping_trials = 48;

/// The reference for whatever keeps the elements in their row-major order.
reference::Function resized(const Sizes& sizes) {
  return [sizes](const Arrays& x) { return Array{sizes, x[0].values}; };
}

/// `dim`, or the same counted from the end.
int from_either_end(Trial& trial, int dim, int ndim) {
  return trial.coin() ? dim : dim - ndim;
}

Sizes without(Sizes sizes, int dim) {
  sizes.erase(sizes.begin() + dim);
  return sizes;
}

TEST(Shaping, Reshape) {
  for_each_trial(2 * shaping_trials, [](Trial& trial) {
    const Array input = trial.uniform(trial.sizes(1));
    // Deals the input's sizes out among three new dimensions.
    Sizes sizes{1, 1, 1};
    for (const int64_t size : input.sizes) sizes[trial.dim(3)] *= size;
    Shape shape = to_shape(sizes);
    if (trial.coin()) shape[trial.dim(3)] = -1;
    trial.check(both_forms([&](const auto& x) { return x[0].reshape(shape); }), {input},
                resized(sizes));
  });
}

TEST(Shaping, Flatten) {
  for_each_trial(shaping_trials, [](Trial& trial) {
    const Array input = trial.uniform(trial.sizes(1));
    const int first = trial.dim(input.ndim());
    const int named = from_either_end(trial, first, input.ndim());
    Sizes sizes(input.sizes.begin(), input.sizes.begin() + first);
    sizes.push_back(input.numel() / reference::product(sizes));
    trial.check(both_forms([&](const auto& x) { return x[0].flatten(named); }), {input},
                resized(sizes));
  });
}

TEST(Shaping, SqueezeAndUnsqueeze) {
  for_each_trial(shaping_trials, [](Trial& trial) {
    Sizes wide = trial.sizes(1);
    const int ndim = static_cast<int>(wide.size());
    const int dim = trial.dim(ndim);
    const int named = from_either_end(trial, dim, ndim);
    wide[dim] = 1;
    trial.check(both_forms([&](const auto& x) { return x[0].squeeze(named); }),
                {trial.uniform(wide)}, resized(without(wide, dim)));
    trial.check(both_forms([&](const auto& x) { return x[0].unsqueeze(named); }),
                {trial.uniform(without(wide, dim))}, resized(wide));
  });
}

TEST(Shaping, Permute) {
  for_each_trial(shaping_trials, [](Trial& trial) {
    const Array input = trial.uniform(trial.sizes());
    const Sizes order = trial.permutation(input.ndim());
    Dims named = to_shape(order);
    for (int64_t& dim : named) dim -= trial.one_of({0, input.ndim()});
    trial.check(both_forms([&](const auto& x) { return x[0].permute(named); }), {input},
                [&](const Arrays& x) { return reference::permute(x[0], order); });
  });
}

TEST(Shaping, Transpose) {
  for_each_trial(shaping_trials, [](Trial& trial) {
    const Array input = trial.uniform(trial.sizes(2));
    const int a = trial.dim(input.ndim());
    const int b = trial.dim(input.ndim());
    Sizes order(input.ndim());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[a], order[b]);
    trial.check(both_forms([&](const auto& x) { return x[0].transpose(a, b - input.ndim()); }),
                {input}, [&](const Arrays& x) { return reference::permute(x[0], order); });
  });
}

TEST(Shaping, Slice) {
  for_each_trial(2 * shaping_trials, [](Trial& trial) {
    const Array input = trial.uniform(trial.sizes(1));
    const int dim = trial.dim(input.ndim());
    const int64_t size = input.sizes[dim];
    const int64_t start = trial.between(0, size - 1);
    const int64_t end = trial.between(start, size);
    const int64_t step = trial.between(1, 3);
    const int named_dim = from_either_end(trial, dim, input.ndim());
    const int64_t named_start = trial.one_of({start, start - size});
    const int64_t named_end = trial.one_of({end, end == size ? INT64_MAX : end - size});
    trial.check(both_forms([&](const auto& x) {
                  return x[0].slice(named_dim, named_start, named_end, step);
                }),
                {input},
                [&](const Arrays& x) { return reference::slice(x[0], dim, start, end, step); });
  });
}

TEST(Shaping, Select) {
  for_each_trial(shaping_trials, [](Trial& trial) {
    const Array input = trial.uniform(trial.sizes(1));
    const int dim = trial.dim(input.ndim());
    const int64_t index = trial.between(0, input.sizes[dim] - 1);
    const int named_dim = from_either_end(trial, dim, input.ndim());
    const int64_t named_index = trial.one_of({index, index - input.sizes[dim]});
    trial.check(both_forms([&](const auto& x) { return x[0].select(named_dim, named_index); }),
                {input}, [&](const Arrays& x) {
                  return Array{without(input.sizes, dim),
                               reference::slice(x[0], dim, index, index + 1).values};
                });
  });
}

TEST(Shaping, Expand) {
  for_each_trial(shaping_trials, [](Trial& trial) {
    const Sizes full = trial.sizes();
    trial.check(both_forms([&](const auto& x) { return x[0].expand(to_shape(full)); }),
                {trial.uniform(trial.narrowed(full))},
                [&](const Arrays& x) { return reference::expand(x[0], full); });
  });
}

TEST(Shaping, CopiesOfLargeImagesKeepEveryElement) {
  for_each_trial(8, [](Trial& trial) {
    const Array input = trial.uniform({3, 37, 19, 21});
    const Tensor x = trial.place(input);
    EXPECT_TRUE(is_exactly(x.clone(), input, trial.dtype));
    EXPECT_TRUE(is_exactly(x.contiguous(), input, trial.dtype));
    EXPECT_TRUE(is_exactly(x.contiguous(Layout::channels_last), input, trial.dtype));
    EXPECT_TRUE(is_exactly(x.to(Device::cpu()).to(device()), input, trial.dtype));
  });
}

TEST(Cat, JoinsAnyNumberOfPartsEvenEmptyOnes) {
  for_each_trial(shaping_trials, [](Trial& trial) {
    Sizes sizes = trial.sizes(1);
    const int ndim = static_cast<int>(sizes.size());
    const int dim = trial.dim(ndim);
    const int named = from_either_end(trial, dim, ndim);
    Arrays parts(trial.between(1, 3));
    for (Array& part : parts) {
      sizes[dim] = trial.between(0, 3);
      part = trial.uniform(sizes);
    }
    trial.check(both_forms([&](const auto& x) { return cat(x, named); }), parts,
                [&](const Arrays& x) { return reference::cat(x, dim); });
  });
}

TEST(Cat, TakesTheSamePartTwice) {
  Trial trial(0);
  trial.check(both_forms([](const auto& x) { return cat({x[0], x[1], x[0]}, 1); }),
              {trial.uniform({2, 3}), trial.uniform({2, 1})},
              [](const Arrays& x) { return reference::cat({x[0], x[1], x[0]}, 1); });
}

TEST(Cat, JoinsIntegers) {
  for (const DType dtype : integer_types) {
    const Tensor joined =
        cat({upload({{2, 1}, {1, 4}}, dtype), upload({{2, 2}, {2, 3, 5, 6}}, dtype)}, 1);
    EXPECT_TRUE(is_exactly(joined, {{2, 3}, {1, 2, 3, 4, 5, 6}}, dtype));
  }
}

}  // namespace
}  // namespace lockstep::testing
