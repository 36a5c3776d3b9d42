#include "ops/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reference {
namespace {

/// The position in an array of `source` sizes that broadcasts to position `index` of `target`.
int64_t broadcast_source(int64_t index, const Sizes& target, const Sizes& source) {
  int64_t position = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= source.size(); ++back) {
    const int64_t target_size = target[target.size() - back];
    const int64_t source_size = source[source.size() - back];
    if (source_size != 1) position += index % target_size * stride;
    index /= target_size;
    stride *= source_size;
  }
  return position;
}

Sizes broadcast(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t back = 1; back <= b.size(); ++back) {
    if (a[a.size() - back] == 1) a[a.size() - back] = b[b.size() - back];
  }
  return a;
}

/// The distance between neighbours along `dim`.
int64_t stride_of(const Sizes& sizes, int64_t dim) {
  return std::accumulate(sizes.begin() + dim + 1, sizes.end(), int64_t{1}, std::multiplies());
}

}  // namespace

int64_t product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Outcome differentiate(const Function& function, Arrays inputs, const Array& upstream) {
  constexpr double step = 1e-6;
  Outcome outcome{function(inputs), upstream, {}};
  for (Array& input : inputs) {
    Array& gradient = outcome.gradients.emplace_back(Array::zeros(input.sizes));
    for (int64_t i = 0; i < input.numel(); ++i) {
      const double centre = input[i];
      input[i] = centre + step;
      const Array above = function(inputs);
      input[i] = centre - step;
      const Array below = function(inputs);
      input[i] = centre;
      for (int64_t j = 0; j < upstream.numel(); ++j) {
        gradient[i] += upstream[j] * (above[j] - below[j]) / (2 * step);
      }
    }
  }
  return outcome;
}

Array apply(const Array& x, const std::function<double(double)>& function) {
  Array result = x;
  for (double& value : result.values) value = function(value);
  return result;
}

Array apply(const Array& a, const Array& b, const std::function<double(double, double)>& function) {
  Array result = expand(a, broadcast(a.sizes, b.sizes));
  const Array right = expand(b, result.sizes);
  for (int64_t i = 0; i < result.numel(); ++i) result[i] = function(result[i], right[i]);
  return result;
}

Array where(const Array& condition, const Array& a, const Array& b) {
  const Sizes sizes = broadcast(condition.sizes, broadcast(a.sizes, b.sizes));
  const Array mask = expand(condition, sizes);
  const Array chosen = expand(a, sizes);
  Array result = expand(b, sizes);
  for (int64_t i = 0; i < result.numel(); ++i) {
    if (mask[i] != 0) result[i] = chosen[i];
  }
  return result;
}

double maximum(double a, double b) {
  return std::isnan(a) || a > b ? a : b;
}

double minimum(double a, double b) {
  return -maximum(-a, -b);
}

double sum(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double mean(const std::vector<double>& values) {
  return sum(values) / static_cast<double>(values.size());
}

double max(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), values.at(0), maximum);
}

double min(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), values.at(0), minimum);
}

double argmax(const std::vector<double>& values) {
  const double largest = max(values);
  size_t position = 0;
  while (values[position] != largest && !std::isnan(values[position])) ++position;
  return static_cast<double>(position);
}

Array reduce(const Array& x, const Sizes& dims, bool keep_dims, Fold fold) {
  Sizes with_ones;
  Sizes remaining;
  for (int dim = 0; dim < x.ndim(); ++dim) {
    const bool reduced =
        dims.empty() ||
        std::ranges::count(dims, dim) + std::ranges::count(dims, dim - x.ndim()) > 0;
    with_ones.push_back(reduced ? 1 : x.sizes[dim]);
    if (!reduced) remaining.push_back(x.sizes[dim]);
  }
  std::vector<std::vector<double>> groups(product(with_ones));
  for (int64_t i = 0; i < x.numel(); ++i) {
    groups[broadcast_source(i, x.sizes, with_ones)].push_back(x[i]);
  }
  Array result{keep_dims ? with_ones : remaining, {}};
  for (const auto& group : groups) result.values.push_back(fold(group));
  return result;
}

Array log_softmax(const Array& x, int dim) {
  const Array shifted = apply(x, reduce(x, {dim}, true, max), std::minus());
  const Array powers = apply(shifted, [](double value) { return std::exp(value); });
  return apply(shifted, reduce(powers, {dim}, true, sum),
               [](double value, double total) { return value - std::log(total); });
}

Array softmax(const Array& x, int dim) {
  return apply(log_softmax(x, dim), [](double value) { return std::exp(value); });
}

Array matmul(Array a, Array b) {
  const bool a_is_vector = a.ndim() == 1;
  const bool b_is_vector = b.ndim() == 1;
  if (a_is_vector) a.sizes.insert(a.sizes.begin(), 1);
  if (b_is_vector) b.sizes.push_back(1);
  const int64_t rows = a.sizes[a.ndim() - 2];
  const int64_t depth = a.sizes.back();
  const int64_t columns = b.sizes.back();
  const Sizes a_batch(a.sizes.begin(), a.sizes.end() - 2);
  const Sizes b_batch(b.sizes.begin(), b.sizes.end() - 2);
  const Sizes batch = broadcast(a_batch, b_batch);

  Array result{batch, {}};
  if (!a_is_vector) result.sizes.push_back(rows);
  if (!b_is_vector) result.sizes.push_back(columns);
  for (int64_t matrix = 0; matrix < product(batch); ++matrix) {
    const int64_t left = broadcast_source(matrix, batch, a_batch) * rows * depth;
    const int64_t right = broadcast_source(matrix, batch, b_batch) * depth * columns;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        double total = 0;
        for (int64_t k = 0; k < depth; ++k) {
          total += a[left + row * depth + k] * b[right + k * columns + column];
        }
        result.values.push_back(total);
      }
    }
  }
  return result;
}

Array expand(const Array& x, const Sizes& sizes) {
  Array result = Array::zeros(sizes);
  for (int64_t i = 0; i < result.numel(); ++i) result[i] = x[broadcast_source(i, sizes, x.sizes)];
  return result;
}

Array permute(const Array& x, const Sizes& order) {
  Array result = x;
  for (int dim = 0; dim < x.ndim(); ++dim) result.sizes[dim] = x.sizes[order[dim]];
  for (int64_t i = 0; i < result.numel(); ++i) {
    int64_t source = 0;
    for (int dim = 0; dim < x.ndim(); ++dim) {
      const int64_t position = i / stride_of(result.sizes, dim) % result.sizes[dim];
      source += position * stride_of(x.sizes, order[dim]);
    }
    result[i] = x[source];
  }
  return result;
}

Array slice(const Array& x, int dim, int64_t start, int64_t end, int64_t step) {
  Array result{x.sizes, {}};
  result.sizes[dim] = (end - start + step - 1) / step;
  const int64_t stride = stride_of(x.sizes, dim);
  for (int64_t i = 0; i < x.numel(); ++i) {
    const int64_t position = i / stride % x.sizes[dim];
    if (position >= start && position < end && (position - start) % step == 0) {
      result.values.push_back(x[i]);
    }
  }
  return result;
}

Array cat(const Arrays& parts, int dim) {
  Array result{parts.at(0).sizes, {}};
  result.sizes[dim] = 0;
  for (const Array& part : parts) result.sizes[dim] += part.sizes[dim];
  const int64_t blocks = product({result.sizes.begin(), result.sizes.begin() + dim});
  for (int64_t block = 0; block < blocks; ++block) {
    for (const Array& part : parts) {
      const int64_t length = part.numel() / blocks;
      for (int64_t i = 0; i < length; ++i) result.values.push_back(part[block * length + i]);
    }
  }
  return result;
}

}  // namespace reference
