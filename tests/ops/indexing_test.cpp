#include "lockstep/autograd/indexing.h"

#include <algorithm>

#include "ops/harness.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

/// The number of the element of `other` that lies where element `number` of `sizes` does, but at
/// `position` along `dim`. A negative `dim` moves nothing.
int64_t number_in(const Sizes& other, const Sizes& sizes, int64_t number, int dim,
                  double position) {
  int64_t result = 0;
  int64_t stride = 1;
  for (int d = static_cast<int>(sizes.size()) - 1; d >= 0; --d) {
    result += stride * (d == dim ? static_cast<int64_t>(position) : number % sizes[d]);
    number /= sizes[d];
    stride *= other[d];
  }
  return result;
}

Array gathered(const Array& x, int dim, const Array& index) {
  Array out = Array::zeros(index.sizes);
  for (int64_t i = 0; i < out.numel(); ++i) {
    out[i] = x[number_in(x.sizes, index.sizes, i, dim, index[i])];
  }
  return out;
}

Array scattered(Array x, int dim, const Array& index, const Array& source) {
  for (int64_t i = 0; i < index.numel(); ++i) {
    x[number_in(x.sizes, index.sizes, i, dim, index[i])] +=
        source[number_in(source.sizes, index.sizes, i, -1, 0)];
  }
  return x;
}

Array selected(const Array& x, int dim, const Array& index) {
  Arrays slices(index.numel());
  for (int64_t i = 0; i < index.numel(); ++i) {
    const auto position = static_cast<int64_t>(index[i]);
    slices[i] = reference::slice(x, dim, position, position + 1);
  }
  return reference::cat(slices, dim);
}

Array flipped(const Array& x, int dim) {
  Array index = Array::zeros({x.sizes[dim]});
  for (int64_t i = 0; i < index.numel(); ++i) index[i] = static_cast<double>(index.numel() - 1 - i);
  return selected(x, dim, index);
}

/// Longer or shorter along `dim`, and sometimes shorter elsewhere.
Array random_index(Trial& trial, const Sizes& reach, int dim) {
  Sizes sizes = reach;
  for (int64_t& size : sizes) size = trial.coin() ? size : trial.between(1, size);
  sizes[dim] = trial.between(1, 6);
  return trial.integers(sizes, 0, reach[dim] - 1);
}

Tensor place_index(Trial& trial, const Array& index) {
  return trial.place(index, integer_types[trial.between(0, 2)]);
}

TEST(Gather, MatchesTheReferenceWithItsGradient) {
  for_each_trial(30, [](Trial& trial) {
    const Array x = trial.uniform(trial.sizes(1));
    const int dim = trial.dim(x.ndim());
    const Array index = random_index(trial, x.sizes, dim);
    const Tensor placed = place_index(trial, index);
    trial.check(both_forms([&](const auto& v) { return gather(v[0], dim - x.ndim(), placed); }),
                {x}, [&](const Arrays& v) { return gathered(v[0], dim, index); });
  });
}

TEST(IndexSelect, MatchesTheReferenceWithItsGradient) {
  for_each_trial(30, [](Trial& trial) {
    const Array x = trial.uniform(trial.sizes(1));
    const int dim = trial.dim(x.ndim());
    const Array index = trial.integers({trial.between(1, 20)}, 0, x.sizes[dim] - 1);
    const Tensor placed = place_index(trial, index);
    trial.check(both_forms([&](const auto& v) { return index_select(v[0], dim, placed); }), {x},
                [&](const Arrays& v) { return selected(v[0], dim, index); });
  });
}

TEST(ScatterAdd, MatchesTheReferenceWithItsGradients) {
  for_each_trial(30, [](Trial& trial) {
    const Array x = trial.uniform(trial.sizes(1));
    const int dim = trial.dim(x.ndim());
    const Array index = random_index(trial, x.sizes, dim);
    Sizes source = index.sizes;
    source[trial.dim(x.ndim())] += trial.between(0, 1);
    const Tensor placed = place_index(trial, index);
    trial.check(both_forms([&](const auto& v) { return scatter_add(v[0], dim, placed, v[1]); }),
                {x, trial.uniform(source)},
                [&](const Arrays& v) { return scattered(v[0], dim, index, v[1]); });
  });
}

TEST(ScatterAdd, AddsInTheOrderOfTheSource) {
  constexpr int64_t count = 600;
  constexpr int64_t width = 70;
  Trial trial(0);
  const Array index = trial.integers({count, 1}, 0, 4);
  const Array source = trial.uniform({count, width}, -1000, 1000);
  std::vector<float> expected(5 * width);
  for (int64_t i = 0; i < source.numel(); ++i) {
    expected[static_cast<int64_t>(index[i / width]) * width + i % width] +=
        static_cast<float>(source[i]);
  }
  const Tensor rows = upload(index, DType::int64).expand({count, width});
  EXPECT_EQ(scatter_add(upload(Array::zeros({5, width})), 0, rows, upload(source)).to_vector(),
            expected);
}

TEST(Flip, MatchesTheReferenceWithItsGradient) {
  for_each_trial(20, [](Trial& trial) {
    const Array x = trial.uniform(trial.sizes(1));
    Sizes dims = trial.permutation(x.ndim());
    dims.resize(trial.between(0, x.ndim()));
    trial.check(both_forms([&](const auto& v) { return flip(v[0], to_shape(dims)); }), {x},
                [&](const Arrays& v) {
                  Array result = v[0];
                  for (const int64_t dim : dims) result = flipped(result, static_cast<int>(dim));
                  return result;
                });
  });
}

TEST(Indexing, TakesIntegersAndKeepsPicturesChannelsLast) {
  Trial trial(1);
  const Array x = trial.integers({2, 3, 4, 5}, 0, 30);
  const Array index = trial.integers(x.sizes, 0, 3);
  const Array rows = trial.integers({3}, 0, 3);
  for (const DType dtype : integer_types) {
    const Tensor pictures = upload(x, dtype).contiguous(Layout::channels_last);
    const std::vector<std::pair<Tensor, Array>> cases{
        {gather(pictures, 2, upload(index, dtype)), gathered(x, 2, index)},
        {index_select(pictures, 2, upload(rows, dtype)), selected(x, 2, rows)},
        {scatter_add(pictures, 2, upload(index, dtype), pictures), scattered(x, 2, index, x)},
        {flip(pictures, {-1}), flipped(x, 3)}};
    for (const auto& [actual, expected] : cases) {
      EXPECT_TRUE(is_exactly(actual, expected, dtype));
      EXPECT_TRUE(actual.is_contiguous(Layout::channels_last));
    }
  }
}

TEST(Indexing, TakesEmptyTensors) {
  const Tensor x = upload({{2, 1}, {1, 2}});
  const Tensor none = upload(Array::zeros({0}), DType::int64);
  EXPECT_EQ(index_select(x, 0, none).shape(), (Shape{0, 1}));
  EXPECT_EQ(scatter_add(x, 0, none.unsqueeze(1), x).to_vector(), x.to_vector());
  EXPECT_EQ(flip(none, {0}).shape(), Shape{0});
  EXPECT_FALSE(flip(x, {}).shares_storage_with(x));
}

TEST(Indexing, RefusesAnIndexOutOfRange) {
  const Tensor x = upload(Array::zeros({3}));
  for (const int bad : {3, -1}) {
    const Tensor index = upload({{2}, {0, static_cast<double>(bad)}}, DType::int64);
    const std::string cause =
        "the index " + std::to_string(bad) + " is out of range for a dimension of size 3";
    EXPECT_REFUSED(gather(x, 0, index).to_vector(), cause);
    EXPECT_REFUSED(index_select(x, 0, index).to_vector(), cause);
    EXPECT_REFUSED(scatter_add(x, 0, index, x).to_vector(), cause);
  }
}

TEST(Indexing, NamesWhatIsWrong) {
  const Tensor x = upload(Array::zeros({2, 3}));
  const Tensor index = upload(Array::zeros({2, 4}), DType::int64);
  EXPECT_REFUSED(gather(x, 0, x), "gather: expected an index of integers");
  EXPECT_REFUSED(gather(x, 0, index), "no larger than [2, 3]", "[2, 4]");
  EXPECT_REFUSED(gather(x, 1, index.flatten()), "no larger than [2, 3]", "[8]");
  EXPECT_REFUSED(gather(x, 2, index), "dimension 2 is out of range");
  EXPECT_REFUSED(gather(x.slice(1, 0, 0), 1, index), "no index is in range");
  EXPECT_REFUSED(index_select(x, 0, index), "expected a vector", "[2, 4]");
  EXPECT_REFUSED(scatter_add(x, 1, index, x), "no larger than the source [2, 3]");
  EXPECT_REFUSED(scatter_add(x, 1, index, index), "scatter_add", "int64");
  EXPECT_REFUSED(flip(x, {1, -1}), "names dimension 1 twice");
}

}  // namespace
}  // namespace lockstep::testing
