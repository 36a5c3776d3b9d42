#include "formats/numpy.h"

#include "formats/bytes.h"

namespace lockstep::data {
namespace {

using Kind = PickleValue::Kind;

bool is_call(const PickleValue& value, Callable callable, size_t arguments) {
  return value.kind == Kind::call && value.callable == callable && value.items.size() == arguments;
}

/// `dtype` is numpy.dtype("u1", ...), with the byte order second in its state.
std::optional<IntegerArray> make_array(const PickleValue& dtype,
                                       const std::vector<PickleValue*>& shape, bool is_column_major,
                                       const PickleValue& data) {
  if (!is_call(dtype, Callable::dtype, 3) || data.kind != Kind::bytes) return std::nullopt;
  if (dtype.state == nullptr || dtype.state->items.size() < 2) return std::nullopt;
  const std::string_view code = dtype.items[0]->bytes;
  if (code.size() != 2 || code.find_first_of("iu") != 0 || code.find_first_of("1248") != 1) {
    return std::nullopt;
  }

  IntegerArray array{.item_size = static_cast<size_t>(code[1] - '0'),
                     .is_signed = code[0] == 'i',
                     .is_big_endian = dtype.state->items[1]->bytes == ">",
                     .is_column_major = is_column_major,
                     .bytes = data.bytes};
  size_t size = array.item_size;
  for (const PickleValue* length : shape) {
    if (length->kind != Kind::integer || length->integer < 0) return std::nullopt;
    if (__builtin_mul_overflow(size, length->integer, &size)) return std::nullopt;
    array.shape.push_back(length->integer);
  }
  if (size != array.bytes.size()) return std::nullopt;
  return array;
}

/// numpy.core.multiarray.scalar(dtype, bytes)
std::optional<IntegerArray> as_scalar(const PickleValue& value) {
  if (!is_call(value, Callable::scalar, 2)) return std::nullopt;
  return make_array(*value.items[0], {}, false, *value.items[1]);
}

int64_t element(const IntegerArray& array, size_t index) {
  const std::string_view bytes = array.bytes.substr(index * array.item_size, array.item_size);
  const uint64_t value = array.is_big_endian ? big_endian(bytes) : little_endian(bytes);
  return array.is_signed ? sign_extend(value, array.item_size) : static_cast<int64_t>(value);
}

}  // namespace

std::optional<IntegerArray> as_integer_array(const PickleValue& value) {
  // Protocol 5 has _frombuffer(bytes, dtype, shape, order).
  if (is_call(value, Callable::from_buffer, 4)) {
    const auto& arguments = value.items;
    return make_array(*arguments[1], arguments[2]->items, arguments[3]->bytes == "F",
                      *arguments[0]);
  }
  // The others make an empty array, and give it the state (version, shape, dtype, order, bytes).
  if (is_call(value, Callable::reconstruct, 3) && value.state && value.state->items.size() == 5) {
    const auto& state = value.state->items;
    return make_array(*state[2], state[1]->items, state[3]->integer != 0, *state[4]);
  }
  return std::nullopt;
}

std::optional<std::vector<int64_t>> as_integers(const PickleValue& value) {
  std::vector<int64_t> integers;
  if (const auto array = as_integer_array(value); array && array->shape.size() == 1) {
    for (int64_t i = 0; i < array->shape[0]; ++i) integers.push_back(element(*array, i));
    return integers;
  }
  if (value.kind != Kind::sequence) return std::nullopt;
  for (const PickleValue* item : value.items) {
    const auto scalar = as_scalar(*item);
    if (!scalar && item->kind != Kind::integer) return std::nullopt;
    integers.push_back(scalar ? element(*scalar, 0) : item->integer);
  }
  return integers;
}

}  // namespace lockstep::data
