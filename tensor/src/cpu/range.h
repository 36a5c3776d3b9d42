#pragma once

#include <cstdint>

namespace lockstep::cpu {

struct Range {
  int64_t begin;
  int64_t end;

  constexpr int64_t size() const { return end - begin; }
};

constexpr int64_t divide_up(int64_t count, int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t count, int64_t multiple) {
  return divide_up(count, multiple) * multiple;
}

/// As much again after `part`, as far as `whole` goes.
constexpr Range following(Range part, Range whole) {
  return {part.end, part.end + part.size() < whole.end ? part.end + part.size() : whole.end};
}

/// A range cut into pieces of `piece_size`, of which the last may be shorter.
struct Pieces {
  Range whole;
  int64_t piece_size;

  constexpr Pieces(Range range, int64_t size) : whole(range), piece_size(size > 0 ? size : 1) {}
  constexpr Pieces(int64_t total, int64_t size) : Pieces(Range{0, total}, size) {}

  constexpr int64_t count() const { return divide_up(whole.size(), piece_size); }
  constexpr Range operator[](int64_t index) const {
    const int64_t begin = whole.begin + index * piece_size;
    return {begin, begin + piece_size < whole.end ? begin + piece_size : whole.end};
  }
};

/// As few pieces of at most `largest` as there can be, all of nearly one size.
constexpr Pieces even_pieces(int64_t total, int64_t largest) {
  return {total, total > largest ? divide_up(total, divide_up(total, largest)) : total};
}

constexpr Pieces even_pieces(Range range, int64_t largest) {
  return {range, even_pieces(range.size(), largest).piece_size};
}

}  // namespace lockstep::cpu
