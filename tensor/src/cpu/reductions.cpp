#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <type_traits>

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"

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

template <typename T, typename Term>
void sum_columns(T* out, const Columns<T>& columns, Term term) {
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  // Narrow rows are added several at a time, so that one addition need not wait for the last.
  const bool is_dense = columns.count == columns.row_step;
  const int64_t rows_at_once = is_dense ? std::min(columns.rows, max_columns / columns.count) : 1;
  std::array<Total, max_columns> totals{};
  for (int64_t row = 0; row < columns.rows; row += rows_at_once) {
    const T* values = columns.first + row * columns.row_step;
    const int64_t count = std::min(rows_at_once, columns.rows - row) * columns.count;
    for (int64_t i = 0; i < count; ++i) totals[i] += term(static_cast<Total>(values[i]));
  }
  for (int64_t i = rows_at_once * columns.count - 1; i >= columns.count; --i) {
    totals[i - columns.count] += totals[i];
  }
  for (int64_t i = 0; i < columns.count; ++i) out[i] = static_cast<T>(totals[i]);
}

/// The first row that holds the column's best value. NaN beats everything.
template <typename T, typename Better>
int64_t best_row(const Columns<T>& columns, int64_t column, Better better) {
  const auto at = [&](int64_t row) { return columns.first[row * columns.row_step + column]; };
  int64_t best = 0;
  for (int64_t row = 1; row < columns.rows && !std::isnan(at(best)); ++row) {
    if (better(at(row), at(best)) || std::isnan(at(row))) best = row;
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
      sum_columns(results, columns, term);
    });
  };
  const auto extreme = [&](auto better) {
    for_each_columns<T, T>(out, x, [&](T* results, const Columns<T>& columns) {
      for (int64_t i = 0; i < columns.count; ++i) {
        results[i] = columns.first[best_row(columns, i, better) * columns.row_step + i];
      }
    });
  };
  switch (op) {
    case ReduceOp::sum: return sum([](auto value) { return value; });
    case ReduceOp::sum_of_squares: return sum([](auto value) { return value * value; });
    case ReduceOp::max: return extreme(std::greater<>());
    case ReduceOp::min: return extreme(std::less<>());
    case ReduceOp::argmax:
      return for_each_columns<T, int64_t>(out, x, [](int64_t* results, const Columns<T>& columns) {
        for (int64_t i = 0; i < columns.count; ++i) {
          results[i] = best_row(columns, i, std::greater<>());
        }
      });
  }
}

}  // namespace

void CpuBackend::reduce(Tensor& out, ReduceOp op, const Tensor& x) {
  if (is_floating(x.dtype())) {
    reduce_in<float>(out, op, x);
  } else {
    reduce_in<int64_t>(out, op, x);
  }
}

}  // namespace lockstep::cpu
