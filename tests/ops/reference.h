#pragma once

#include <cstdint>
#include <functional>
#include <vector>

/// What the operations should compute, as plain float64 loops. Nothing here uses the engine.
namespace reference {

using Sizes = std::vector<int64_t>;

int64_t product(const Sizes& sizes);

/// Numbers in row-major order.
struct Array {
  Sizes sizes{};
  std::vector<double> values{};

  static Array zeros(const Sizes& sizes) { return {sizes, std::vector<double>(product(sizes))}; }

  int ndim() const { return static_cast<int>(sizes.size()); }
  int64_t numel() const { return static_cast<int64_t>(values.size()); }
  double operator[](int64_t index) const { return values[index]; }
  double& operator[](int64_t index) { return values[index]; }
};

using Arrays = std::vector<Array>;
using Function = std::function<Array(const Arrays&)>;

/// A result, and the gradients of sum(result * upstream) with respect to each input.
struct Outcome {
  Array result{};
  Array upstream{};
  Arrays gradients{};
};

/// Finds the gradients by central differences.
Outcome differentiate(const Function& function, Arrays inputs, const Array& upstream);

Array apply(const Array& x, const std::function<double(double)>& function);
/// Broadcasts.
Array apply(const Array& a, const Array& b, const std::function<double(double, double)>& function);
Array where(const Array& condition, const Array& a, const Array& b);

// NaN wins.
double maximum(double a, double b);
double minimum(double a, double b);

// Folds, for reduce().
using Fold = double (*)(const std::vector<double>&);
double sum(const std::vector<double>& values);
double mean(const std::vector<double>& values);
double max(const std::vector<double>& values);
double min(const std::vector<double>& values);
double argmax(const std::vector<double>& values);

/// No `dims` stands for all of them.
Array reduce(const Array& x, const Sizes& dims, bool keep_dims, Fold fold);
Array log_softmax(const Array& x, int dim);
Array softmax(const Array& x, int dim);

Array matmul(Array a, Array b);

Array expand(const Array& x, const Sizes& sizes);
Array permute(const Array& x, const Sizes& order);
/// Positions start, start + step, ... below `end`, along `dim`.
Array slice(const Array& x, int dim, int64_t start, int64_t end, int64_t step = 1);
Array cat(const Arrays& parts, int dim);

}  // namespace reference
