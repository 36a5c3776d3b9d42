#include "cpu/simd/declarations.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

template <int64_t RowCount>
void add_some_rows(double* totals, Rows<const float> from, int64_t columns) {
  for (int64_t column = 0; column < columns; ++column) {
    double total = totals[column];
#pragma GCC unroll 8
    for (int64_t row = 0; row < RowCount; ++row) total += from.first[row * from.step + column];
    totals[column] = total;
  }
}

}  // namespace

void add_rows(double* totals, Rows<const float> from, int64_t rows, int64_t columns) {
  constexpr int64_t at_once = 8;
  int64_t row = 0;
  for (; row + at_once <= rows; row += at_once) {
    add_some_rows<at_once>(totals, {from.first + row * from.step, from.step}, columns);
  }
  for (; row < rows; ++row) add_some_rows<1>(totals, {from.first + row * from.step, 0}, columns);
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
