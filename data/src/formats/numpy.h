#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/pickle.h"

namespace lockstep::data {

/// A NumPy array of integers. `bytes` has exactly the size that the shape needs.
struct IntegerArray {
  std::vector<int64_t> shape{};
  size_t item_size = 1;
  bool is_signed = false;
  bool is_big_endian = false;
  bool is_column_major = false;
  std::string_view bytes{};
};

// Both return nothing if the value is something else, or malformed.

std::optional<IntegerArray> as_integer_array(const PickleValue& value);
/// Takes an array of one dimension, or a list of Python's or NumPy's integers.
std::optional<std::vector<int64_t>> as_integers(const PickleValue& value);

}  // namespace lockstep::data
