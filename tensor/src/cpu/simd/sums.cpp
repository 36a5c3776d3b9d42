#include "cpu/simd/declarations.h"
#include "cpu/simd/vec.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

void add_rows(double* totals, Rows<const float> from, int64_t rows, int64_t columns) {
  using WideVec = double __attribute__((vector_size(lanes * sizeof(double))));
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t column, auto access) {
      WideVec sums;
      std::memcpy(&sums, totals + column, sizeof(sums));
      sums += __builtin_convertvector(access.load(from.first + row * from.step + column), WideVec);
      std::memcpy(totals + column, &sums, sizeof(sums));
    });
  }
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
