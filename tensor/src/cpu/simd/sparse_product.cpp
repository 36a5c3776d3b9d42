#include <array>
#include <span>

#include "cpu/simd/declarations.h"
#include "cpu/simd/fma.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

constexpr int64_t bits_per_word = 32;
constexpr int64_t most_words = terms_per_partial_sum / bits_per_word;

/// Each vector of sums also needs a general register, for its offset.
constexpr int most_vectors = 10;

using Words = uint32_t __attribute__((vector_size(sizeof(Vec))));

/// For some columns of a, a bit for each row in which they are not zero.
using Bitmap = std::array<Words, most_words>;

template <typename Access>
Bitmap find_nonzeros(Rows<const float> a, int64_t depth, Access access) {
  Bitmap bitmap{};
  for (int64_t word = 0; word * bits_per_word < depth; ++word) {
    Words bits{};
    const int64_t top = word * bits_per_word;
    for (int64_t row = std::min(top + bits_per_word, depth) - 1; row >= top; --row) {
      prefetch(a.first + (row + depth) * a.step);  // The next product mostly takes these.
      bits = bits << 1 | (Words(access.load(a.first + row * a.step) != 0) & 1);
    }
    bitmap[word] = bits;
  }
  return bitmap;
}

struct Term {
  const float* b_row;
  float factor;
};

/// Goes through a row of b vector by vector, and through c's in step.
struct Position {
  void advance(const SparseProduct& product) {
    column += lanes;
    if (column < product.run_floats) return;
    column = 0;
    ++run;
  }

  int64_t run = 0;
  int64_t column = 0;
};

template <int VectorCount>
[[gnu::flatten]] void add_terms(const SparseProduct& product, int64_t row,
                                std::span<const Term> terms, Position& position) {
  float* const c = product.c.first + row * product.c.step;
  std::array<int64_t, VectorCount> sources;
  std::array<float*, VectorCount> targets;
  std::array<Vec, VectorCount> sums;
#pragma GCC unroll 10
  for (int v = 0; v < VectorCount; ++v, position.advance(product)) {
    sources[v] = product.b.columns[position.run * product.run_floats] + position.column;
    targets[v] = c + position.run * round_up(product.run_floats, max_lanes) + position.column;
    sums[v] = Vec{};
  }
  for (const Term& term : terms) {
#pragma GCC unroll 10
    for (int v = 0; v < VectorCount; ++v) {
      sums[v] = fma(broadcast(term.factor), load(term.b_row + sources[v]), sums[v]);
    }
  }
#pragma GCC unroll 10
  for (int v = 0; v < VectorCount; ++v) store(targets[v], load(targets[v]) + sums[v]);
}

constexpr auto add_terms_by_size = []<int... Index>(std::integer_sequence<int, Index...>) {
  return std::array{add_terms<Index + 1>...};
}(std::make_integer_sequence<int, most_vectors>());

}  // namespace

void sparse_product(const SparseProduct& product) {
  const Pieces groups =
      even_pieces(product.runs * divide_up(product.run_floats, lanes), most_vectors);
  const int64_t group_count = groups.count();
  std::array<Term, terms_per_partial_sum> terms;
  for_each_vector(product.rows, [&](int64_t first_row, auto access) {
    const Bitmap bitmap =
        find_nonzeros({product.a.first + first_row, product.a.step}, product.depth, access);
    for (int64_t row = first_row; row < std::min(first_row + lanes, product.rows); ++row) {
      size_t count = 0;
      // Two words at once, as the end of each loop over bits is mispredicted.
      static_assert(most_words % 2 == 0);
      for (int64_t word = 0; word < most_words; word += 2) {
        uint64_t bits = bitmap[word][row - first_row] | uint64_t{bitmap[word + 1][row - first_row]}
                                                            << bits_per_word;
        for (; bits != 0; bits &= bits - 1) {
          const int64_t term = word * bits_per_word + __builtin_ctzll(bits);
          terms[count++] = {product.b.first + product.b.rows[term],
                            product.a.first[term * product.a.step + row]};
        }
      }
      Position position;
      for (int64_t group = 0; group < group_count; ++group) {
        add_terms_by_size[groups[group].size() - 1](product, row, {terms.data(), count}, position);
      }
    }
  });
}

}  // namespace lockstep::cpu::LOCKSTEP_ISA
