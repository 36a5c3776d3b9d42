#include <algorithm>

#include "lockstep/internal/check.h"
#include "lockstep/internal/dispatch.h"

#include "cpu/cpu_backend.h"
#include "cpu/parallel.h"

namespace lockstep::cpu {
namespace {

/// Reads an index of three dimensions, and checks what it reads.
class CheckedIndex {
 public:
  CheckedIndex(std::string_view op, const Tensor& index, int64_t size)
      : op_(op),
        size_(size),
        first_(index.defined() ? index.data<int64_t>() : nullptr),
        strides_(index.strides()),
        moves_rows_(!index.defined() || index.size(2) == 1 || strides_[2] == 0) {}

  /// Whether the last coordinate makes no difference.
  bool moves_rows() const { return moves_rows_; }

  int64_t operator()(int64_t outer, int64_t place, int64_t inner) const {
    if (first_ == nullptr) return size_ - 1 - place;
    const int64_t value = first_[outer * strides_[0] + place * strides_[1] + inner * strides_[2]];
    internal::require(0 <= value && value < size_,
                      "{}: the index {} is out of range for a dimension of size {}", op_, value,
                      size_);
    return value;
  }

 private:
  std::string_view op_;
  int64_t size_;
  const int64_t* first_;
  Strides strides_;
  bool moves_rows_;
};

template <typename T>
void gather_elements(Tensor& out, const internal::Gather& from) {
  const int64_t count = out.size(1);
  const int64_t inner = out.size(2);
  const int64_t size = from.source.size(1);
  const CheckedIndex index(from.op, from.index, size);
  const T* source = from.source.data<T>();
  T* result = out.mutable_data<T>();
  parallel_for(Pieces(out.size(0) * count, elements_per_task / inner), [&](Range rows) {
    int64_t outer = rows.begin / count;
    int64_t place = rows.begin % count;
    for (T* row = result + rows.begin * inner; row != result + rows.end * inner; row += inner) {
      const T* block = source + outer * size * inner;
      if (index.moves_rows() && inner > 1) {
        std::copy_n(block + index(outer, place, 0) * inner, inner, row);
      } else {
        for (int64_t c = 0; c < inner; ++c) row[c] = block[index(outer, place, c) * inner + c];
      }
      if (++place == count) {
        place = 0;
        ++outer;
      }
    }
  });
}

/// Terms that meet differ only in the middle dimension, so tasks cut the other two. Integers add as
/// `Sum`, which wraps around.
template <typename T, typename Sum>
void scatter_add_elements(Tensor& out, const internal::ScatterAdd& terms) {
  constexpr int64_t fewest_columns = 64;
  const int64_t count = terms.source.size(1);
  const int64_t inner = out.size(2);
  const int64_t size = out.size(1);
  const CheckedIndex index("scatter_add", terms.index, size);
  const auto* source = reinterpret_cast<const Sum*>(terms.source.data<T>());
  auto* sums = reinterpret_cast<Sum*>(out.mutable_data<T>());

  const auto add_block = [&](int64_t outer, Range columns) {
    Sum* block = sums + outer * size * inner;
    for (int64_t place = 0; place < count; ++place) {
      const Sum* row = source + (outer * count + place) * inner;
      if (index.moves_rows()) {
        Sum* target = block + index(outer, place, 0) * inner;
        for (int64_t c = columns.begin; c < columns.end; ++c) target[c] += row[c];
      } else {
        for (int64_t c = columns.begin; c < columns.end; ++c) {
          block[index(outer, place, c) * inner + c] += row[c];
        }
      }
    }
  };
  const Pieces blocks(out.size(0), elements_per_task / (count * inner));
  const Pieces columns(inner, std::max(fewest_columns, elements_per_task / count));
  parallel_for(blocks.count() * columns.count(), [&](int64_t task) {
    const Range own = blocks[task / columns.count()];
    for (int64_t outer = own.begin; outer < own.end; ++outer) {
      add_block(outer, columns[task % columns.count()]);
    }
  });
}

}  // namespace

void CpuBackend::gather(Tensor& out, const internal::Gather& from) {
  internal::with_element_type(out.dtype(), [&]<typename T>(T) { gather_elements<T>(out, from); });
}

void CpuBackend::scatter_add(Tensor& out, const internal::ScatterAdd& terms) {
  if (out.dtype() == DType::float32) return scatter_add_elements<float, float>(out, terms);
  scatter_add_elements<int64_t, uint64_t>(out, terms);
}

}  // namespace lockstep::cpu
