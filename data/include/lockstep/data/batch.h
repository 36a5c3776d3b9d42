#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lockstep/tensor/tensor.h"

namespace lockstep::data {

/// A picture that a loader could not read.
struct SkippedSample {
  int64_t index = 0;
  /// The message of the BadPicture.
  std::string cause{};
};

/// N samples. It unpacks into two, whatever else it holds: `const auto& [images, labels] = batch`.
struct Batch {
  /// float32, with N first. Pictures are N,C,H,W in the channels-last layout. Undefined if the
  /// samples have no image.
  Tensor images{};
  /// int64, of shape N.
  Tensor labels{};
  /// Where in the data set each sample is from.
  std::vector<int64_t> indices{};
  /// The bad pictures that were replaced or left out, in the order that they were met.
  std::vector<SkippedSample> skipped{};
  /// Each of Sample::tensors, stacked with N first. Those of four dimensions are channels-last.
  std::map<std::string, Tensor> tensors{};

  /// N.
  int64_t size() const;
  /// One of `tensors`. Throws if there is none of that name.
  const Tensor& at(const std::string& name) const;

  template <size_t Index>
  Tensor& get() & {
    return std::get<Index>(std::tie(images, labels));
  }
  template <size_t Index>
  const Tensor& get() const& {
    return std::get<Index>(std::tie(images, labels));
  }
  template <size_t Index>
  Tensor&& get() && {
    return std::move(get<Index>());
  }
};

}  // namespace lockstep::data

template <>
struct std::tuple_size<lockstep::data::Batch> : std::integral_constant<size_t, 2> {};
template <size_t Index>
struct std::tuple_element<Index, lockstep::data::Batch> {
  using type = lockstep::Tensor;
};
