#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

constexpr int64_t line_bytes = 64;

/// A tile prefetches one address with each of its terms. A long burst of prefetches would fill the
/// queue of cache misses, and stall the arithmetic.
struct Prefetch {
  const char* address;
  int64_t step;
};

/// Deals out some spans to the tiles of a product, as far as these go. A span of one row is a
/// stretch, and tiles prefetch it term by term. The short rows of the others would use up the
/// tiles, so a few of their lines are prefetched before each tile.
class Prefetches {
 public:
  using Spans = decltype(Gemm::needed_soon);

  Prefetches(const Spans& spans, int64_t tiles, int64_t terms)
      : stretches_{spans.begin(), spans.end(), true},
        short_rows_{spans.begin(), spans.end(), false},
        terms_(terms) {
    int64_t bytes = 0;
    int64_t stretches = 0;
    int64_t lines = 0;
    for (const Span& span : spans) {
      if (span.rows == 1) {
        bytes += bytes_in_row(span);
        stretches += span.floats > 0 ? 1 : 0;
      } else {
        lines += span.rows * divide_up(bytes_in_row(span), line_bytes);
      }
    }
    // The last tile of each stretch may get little.
    step_ = std::min(divide_up(bytes, std::max<int64_t>(tiles - stretches, 1) * terms), line_bytes);
    lines_per_tile_ = lines == 0 ? 0 : std::min(divide_up(lines, tiles), most_lines_per_tile);
  }

  Prefetch next() {
    if (lines_per_tile_ > 0) prefetch_short_rows();
    if (stretches_.left <= 0) start_stretch();
    const int64_t bytes = std::min(step_ * terms_, stretches_.left);
    const int64_t step = bytes == stretches_.left ? divide_up(bytes, terms_) : step_;
    return {stretches_.take(bytes), step};
  }

 private:
  static constexpr int64_t most_lines_per_tile = 16;

  static int64_t bytes_in_row(const Span& span) { return span.floats * int64_t{sizeof(float)}; }

  struct Cursor {
    bool advance() {
      for (; span != last; ++span, row = 0) {
        if ((span->rows == 1) != takes_stretches || row == span->rows || span->floats == 0)
          continue;
        address = reinterpret_cast<const char*>(span->first + row++ * span->row_step);
        left = bytes_in_row(*span);
        return true;
      }
      return false;
    }
    const char* take(int64_t bytes) {
      left -= bytes;
      return std::exchange(address, address + bytes);
    }

    Spans::const_iterator span;
    Spans::const_iterator last;
    bool takes_stretches;
    int64_t row = 0;
    const char* address = nullptr;
    int64_t left = 0;
  };

  [[gnu::noinline]] void start_stretch() {
    if (stretches_.advance()) return;
    // The remaining tiles ask for what is in the cache anyway.
    stretches_.address = reinterpret_cast<const char*>(this);
    stretches_.left = 1;
    step_ = 0;
  }

  [[gnu::noinline]] void prefetch_short_rows() {
    for (int64_t line = 0;
         line < lines_per_tile_ && (short_rows_.left > 0 || short_rows_.advance()); ++line) {
      prefetch(short_rows_.take(line_bytes));
    }
  }

  Cursor stretches_;
  Cursor short_rows_;
  int64_t terms_;
  int64_t step_;
  int64_t lines_per_tile_;
};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
