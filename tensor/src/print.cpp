#include <algorithm>
#include <cmath>
#include <ostream>
#include <vector>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/ops.h"

namespace lockstep {
namespace {

constexpr int64_t most_elements_in_full = 1000;
constexpr int64_t edge_items = 3;

/// One format for all elements, so that they line up.
std::vector<std::string> format_elements(const Tensor& tensor) {
  std::vector<std::string> texts;
  if (!is_floating(tensor.dtype())) {
    for (const int64_t value : tensor.to_vector<int64_t>()) texts.push_back(std::to_string(value));
    return texts;
  }
  const std::vector<float> values = tensor.to_vector();
  float largest = 0;
  for (const float value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const bool scientific = largest >= 1e6F || (0 < largest && largest < 1e-3F);
  for (const float value : values) {
    if (std::isnan(value)) {
      texts.emplace_back("nan");
    } else {
      texts.push_back(scientific ? fmt::format("{:.4e}", value) : fmt::format("{:.4f}", value));
    }
  }
  return texts;
}

/// Keeps only both ends of each long dimension of a large tensor.
Tensor abridge(Tensor tensor) {
  if (tensor.numel() <= most_elements_in_full) return tensor;
  for (int dim = 0; dim < tensor.ndim(); ++dim) {
    const int64_t size = tensor.size(dim);
    if (size <= 2 * edge_items) continue;
    tensor = cat({tensor.slice(dim, 0, edge_items), tensor.slice(dim, -edge_items, size)}, dim);
  }
  return tensor;
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : full_shape_(tensor.shape()) {
    const Tensor shown = abridge(tensor);
    shown_shape_ = shown.shape();
    elements_ = format_elements(shown);
    for (const std::string& element : elements_) width_ = std::max(width_, element.size());
  }

  // NOLINTNEXTLINE(misc-no-recursion): one level for each dimension.
  std::string print(int dim) {
    if (dim == shown_shape_.size()) return fmt::format("{:>{}}", elements_[next_++], width_);
    const int inner_dims = shown_shape_.size() - dim - 1;
    const std::string separator =
        inner_dims == 0 ? ", " : "," + std::string(inner_dims, '\n') + std::string(dim + 1, ' ');
    std::string text = "[";
    for (int64_t i = 0; i < shown_shape_[dim]; ++i) {
      if (i > 0) text += separator;
      if (i == edge_items && shown_shape_[dim] < full_shape_[dim]) text += "..." + separator;
      text += print(dim + 1);
    }
    return text + "]";
  }

 private:
  Shape full_shape_;
  Shape shown_shape_;
  std::vector<std::string> elements_;
  size_t width_ = 0;
  size_t next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  const std::string elements = tensor.numel() == 0 ? "[]" : Printer(tensor).print(0);
  const std::string place =
      tensor.device() == Device::cpu() ? "" : " on " + to_string(tensor.device());
  return fmt::format("{} {}{}{}", elements, tensor.dtype(), tensor.shape(), place);
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

}  // namespace lockstep
