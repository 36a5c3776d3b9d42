#include "lockstep/tensor/shape.h"

#include <functional>
#include <numeric>

#include "lockstep/internal/check.h"

namespace lockstep {

Shape::Shape(std::initializer_list<int64_t> values) {
  for (const int64_t value : values) push_back(value);
}

void Shape::insert(int index, int64_t value) {
  internal::require(size_ < max_size, "a tensor has at most {} dimensions", max_size);
  for (int i = size_++; i > index; --i) values_[i] = values_[i - 1];
  values_[index] = value;
}

void Shape::erase(int index) {
  std::copy(begin() + index + 1, end(), begin() + index);
  --size_;
}

int64_t Shape::numel() const {
  // Unsigned, because a shape that has yet to be checked may overflow.
  return static_cast<int64_t>(std::accumulate(begin(), end(), uint64_t{1}, std::multiplies<>()));
}

std::string to_string(const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
  return "[" + sizes + "]";
}

}  // namespace lockstep
