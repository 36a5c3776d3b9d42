#include "cpu/simd/attention.h"

#include <limits>

#include "cpu/simd/declarations.h"
#include "cpu/simd/elementary.h"
#include "cpu/simd/fma.h"

namespace lockstep::cpu::LOCKSTEP_ISA {
namespace {

/// The scores of one vector of queries.
class ScoreColumn {
 public:
  ScoreColumn(const ScoreBlock& block, int64_t query)
      : products_(block.products.at(0, query)),
        mask_(block.mask.first != nullptr ? block.mask.at(0, query) : nullptr),
        step_(block.products.row_step),
        mask_step_(block.mask.row_step),
        last_visible_(block.last_visible + query),
        scale_(block.scale) {
    for (int lane = 0; lane < lanes; ++lane) lane_numbers_[lane] = lane;
  }

  float* at(int64_t key) const { return products_ + key * step_; }

  Vec score(int64_t key) const {
    Vec score = load(at(key)) * scale_;
    if (mask_ != nullptr) score += load(mask_ + key * mask_step_);
    if (key <= last_visible_) return score;
    const Vec hidden = broadcast(-std::numeric_limits<float>::infinity());
    return lane_numbers_ >= static_cast<int32_t>(key - last_visible_) ? score : hidden;
  }

 private:
  float* products_;
  const float* mask_;
  int64_t step_;
  int64_t mask_step_;
  int64_t last_visible_;
  float scale_;
  IntVec lane_numbers_{};
};

[[gnu::flatten]] void exponentiate(const ScoreBlock& block, const RunningSoftmax& running) {
  const int64_t keys = block.keys;
  for (int64_t query = 0; query < block.queries; query += lanes) {
    const ScoreColumn column(block, query);
    const Vec before = load(running.largest + query);
    Vec largest = before;
    for (int64_t key = 0; key < keys; ++key) {
      const Vec score = column.score(key);
      store(column.at(key), score);
      largest = score > largest ? score : largest;
    }
    Vec total{};
    for (int64_t key = 0; key < keys; ++key) {
      const Vec weight = exp(load(column.at(key)) - largest);
      store(column.at(key), weight);
      total += weight;
    }
    const Vec correction = exp(before - largest);
    store(running.largest + query, largest);
    store(running.total + query, fma(load(running.total + query), correction, total));
    store(running.correction + query, correction);
  }
}

[[gnu::flatten]] void differentiate(const ScoreBlock& block, Strips<float> grads,
                                    const SoftmaxBackward& softmax, float factor) {
  const int64_t keys = block.keys;
  for (int64_t query = 0; query < block.queries; query += lanes) {
    const ScoreColumn column(block, query);
    const Vec largest = load(softmax.largest + query);
    const Vec normalizer = load(softmax.normalizer + query);
    const Vec mean_grad = load(softmax.mean_grad + query);
    float* grad = grads.at(0, query);
    for (int64_t key = 0; key < keys; ++key, grad += grads.row_step) {
      const Vec weight = exp(column.score(key) - largest) * normalizer;
      store(column.at(key), weight);
      store(grad, weight * ((load(grad) - mean_grad) * factor));
    }
  }
}

void scale_rows(Rows<float> matrix, const float* factors, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    float* const first = matrix.first + row * matrix.step;
    const float factor = factors[row];
    for_each_vector(columns, [&](int64_t i, auto access) {
      access.store(first + i, access.load(first + i) * factor);
    });
  }
}

void column_dots(float* dots, Strips<const float> a, Strips<const float> b, int64_t rows,
                 int64_t columns) {
  for (int64_t column = 0; column < columns; column += lanes) {
    Vec dot{};
    for (int64_t row = 0; row < rows; ++row)
      dot = fma(load(a.at(row, column)), load(b.at(row, column)), dot);
    store(dots + column, dot);
  }
}

}  // namespace

constinit const AttentionKernels attention = {exponentiate, differentiate, scale_rows, column_dots};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
