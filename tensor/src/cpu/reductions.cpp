#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <type_traits>
#include <vector>

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"
#include "cpu/simd/kernels.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t max_columns = 64;

/// Up to `max_columns` neighbouring columns of a matrix. Each is reduced to one value.
template <typename T>
struct Columns {
  const T* first;
  int64_t rows;
  int64_t row_step;
  int64_t count;
};

template <typename T>
using Totals = std::array<std::conditional_t<std::is_integral_v<T>, uint64_t, double>, max_columns>;

template <typename T, typename Term>
Totals<T> totals_of(const Columns<T>& columns, Term term) {
  using Total = typename Totals<T>::value_type;
  // Narrow rows are added several at a time, so that one addition need not wait for the last.
  const bool is_dense = columns.count == columns.row_step;
  const int64_t rows_at_once = is_dense ? std::min(columns.rows, max_columns / columns.count) : 1;
  alignas(64) Totals<T> totals{};
  int64_t row = 0;
  if constexpr (std::is_same_v<T, float> && std::is_same_v<Term, std::identity>) {
    const int64_t groups = columns.rows / rows_at_once;
    kernels().add_rows(totals.data(), {columns.first, rows_at_once * columns.row_step}, groups,
                       rows_at_once * columns.count);
    row = groups * rows_at_once;
  }
  for (; row < columns.rows; row += rows_at_once) {
    const T* values = columns.first + row * columns.row_step;
    const int64_t count = std::min(rows_at_once, columns.rows - row) * columns.count;
    for (int64_t i = 0; i < count; ++i) totals[i] += term(static_cast<Total>(values[i]));
  }
  for (int64_t i = rows_at_once * columns.count - 1; i >= columns.count; --i) {
    totals[i - columns.count] += totals[i];
  }
  return totals;
}

/// The first row that holds the column's best value. NaN beats everything.
template <typename T, typename Compare>
int64_t best_row(const Columns<T>& columns, int64_t column, Compare is_no_worse) {
  const auto at = [&](int64_t row) { return columns.first[row * columns.row_step + column]; };
  int64_t best = 0;
  T best_value = at(0);
  for (int64_t row = 1; row < columns.rows; ++row) {
    if (is_no_worse(best_value, at(row))) [[likely]] {
      continue;
    }
    if (std::isnan(best_value)) break;
    best = row;
    best_value = at(row);
  }
  return best;
}

/// Calls reduce(results, columns) for every piece of x, [outer, count, inner].
template <typename T, typename Out, typename Reduce>
void for_each_columns(Tensor& out, const Tensor& x, const Reduce& reduce) {
  const Tensor input = x.to(dtype_of<T>());
  const int64_t rows = x.size(1);
  const int64_t inner = x.size(2);
  const Pieces across(inner, max_columns);
  const Pieces tasks(x.size(0) * across.count(),
                     elements_per_task / (rows * std::min(inner, max_columns)));
  compute_as(dtype_of<Out>(), out, [&](Tensor& result) {
    auto* results = result.mutable_data<Out>();
    const auto* values = input.data<T>();
    parallel_for(tasks, [&](Range range) {
      for (int64_t piece = range.begin; piece < range.end; ++piece) {
        const int64_t outer = piece / across.count();
        const Range columns = across[piece % across.count()];
        reduce(
            results + outer * inner + columns.begin,
            Columns<T>{values + outer * rows * inner + columns.begin, rows, inner, columns.size()});
      }
    });
  });
}

template <typename T>
void reduce_in(Tensor& out, ReduceOp op, const Tensor& x) {
  const auto sum = [&](auto term) {
    for_each_columns<T, T>(out, x, [&](T* results, const Columns<T>& columns) {
      const Totals<T> totals = totals_of(columns, term);
      for (int64_t i = 0; i < columns.count; ++i) results[i] = static_cast<T>(totals[i]);
    });
  };
  const auto extreme = [&](auto is_no_worse) {
    for_each_columns<T, T>(out, x, [&](T* results, const Columns<T>& columns) {
      for (int64_t i = 0; i < columns.count; ++i) {
        results[i] = columns.first[best_row(columns, i, is_no_worse) * columns.row_step + i];
      }
    });
  };
  switch (op) {
    case ReduceOp::sum: return sum(std::identity());
    case ReduceOp::sum_of_squares: return sum([](auto value) { return value * value; });
    case ReduceOp::max: return extreme(std::greater_equal<>());
    case ReduceOp::min: return extreme(std::less_equal<>());
    case ReduceOp::argmax:
      return for_each_columns<T, int64_t>(out, x, [](int64_t* results, const Columns<T>& columns) {
        for (int64_t i = 0; i < columns.count; ++i) {
          results[i] = best_row(columns, i, std::greater_equal<>());
        }
      });
  }
}

/// Whether it would be a single long task, like the gradient of a convolution's bias.
bool is_tall_and_narrow(const Tensor& x) {
  return x.size(0) == 1 && x.size(2) <= max_columns && x.numel() >= 4 * elements_per_task;
}

void sum_by_pieces_of_rows(Tensor& out, const Tensor& x) {
  const int64_t inner = x.size(2);
  const Pieces pieces(x.size(1), elements_per_task / inner);
  std::vector<Totals<float>> partials(pieces.count());
  const auto* values = x.data<float>();
  parallel_for(pieces.count(), [&](int64_t piece) {
    const Range rows = pieces[piece];
    partials[piece] = totals_of(
        Columns<float>{values + rows.begin * inner, rows.size(), inner, inner}, std::identity());
  });
  auto* results = out.mutable_data<float>();
  for (int64_t i = 0; i < inner; ++i) {
    double total = 0;
    for (const Totals<float>& partial : partials) total += partial[i];
    results[i] = static_cast<float>(total);
  }
}

}  // namespace

void CpuBackend::reduce(Tensor& out, ReduceOp op, const Tensor& x) {
  if (op == ReduceOp::sum && is_floating(x.dtype()) && is_tall_and_narrow(x)) {
    compute_as(DType::float32, out,
               [&](Tensor& result) { sum_by_pieces_of_rows(result, widened(x)); });
  } else if (is_floating(x.dtype())) {
    reduce_in<float>(out, op, x);
  } else {
    reduce_in<int64_t>(out, op, x);
  }
}

}  // namespace lockstep::cpu
