#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

namespace lockstep {

/// Up to eight integers, one per dimension, held without allocating.
class Shape {
 public:
  static constexpr int max_size = 8;

  Shape() = default;
  Shape(std::initializer_list<int64_t> values);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](int index) const { return values_[index]; }
  int64_t& operator[](int index) { return values_[index]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + size_; }

  void push_back(int64_t value) { insert(size_, value); }
  void insert(int index, int64_t value);
  void erase(int index);

  /// The product of the values: 1 for the empty shape of a scalar.
  int64_t numel() const;

  friend bool operator==(const Shape& a, const Shape& b) { return std::ranges::equal(a, b); }

 private:
  std::array<int64_t, max_size> values_{};
  int size_ = 0;
};

/// Distances between neighbours along each dimension, in elements.
using Strides = Shape;

/// A list of dimensions. Here and wherever one is named, -1 is the last.
using Dims = Shape;

/// "[8, 3, 32, 32]"
std::string to_string(const Shape& shape);

/// A height and a width. One number stands for both.
struct Size2d {
  constexpr Size2d(int64_t both) : height(both), width(both) {}
  constexpr Size2d(int64_t rows, int64_t columns) : height(rows), width(columns) {}

  friend bool operator==(Size2d, Size2d) = default;

  int64_t height;
  int64_t width;
};

}  // namespace lockstep
