#pragma once

// The arithmetic that the stand-ins for cuBLAS and cuDNN share. All of it is done in float.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace lockstep::stand_in {

/// TF32 is stored as float32, and rounded when it is read.
enum class Number { float32, tf32, float16, bfloat16 };

size_t bytes_of(Number type);
const char* name_of(Number type);

/// An array in device memory. The strides count elements.
struct Array {
  void* data = nullptr;
  Number type = Number::float32;
  std::array<int64_t, 4> shape = {};
  std::array<int64_t, 4> strides = {};

  int64_t count() const;
  /// Of the elements, without the gaps between them.
  int64_t bytes() const;
  /// From the first element to the end of the last.
  size_t span_bytes() const;
  /// Whether two elements may share an address.
  bool overlaps_itself() const;
};

/// The elements in row-major order, rounded to `precision`.
std::vector<float> gather(const Array& array, Number precision);

/// array = alpha * values + beta * array. With a beta of 0 the array is not read.
void scatter(const Array& array, const std::vector<float>& values, float alpha, float beta);

/// The fault that Settings::wrong plants: too large for any tolerance, but finite.
void spoil(std::vector<float>& values);

/// The fault of Wrong::graph: small, but more than bfloat16 rounds away.
void nudge(std::vector<float>& values);

struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// c += a b, where `a` is m x k, `b` is k x n, and `c` is dense and row-major.
void add_product(int64_t m, int64_t n, int64_t k, Matrix a, Matrix b, float* c);

}  // namespace lockstep::stand_in
