#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lockstep/tensor/tensor.h"

namespace lockstep::internal {
struct GpuCopies;
}  // namespace lockstep::internal

namespace lockstep::data {

enum class Split { train, test };

/// It unpacks into two, whatever else it holds: `const auto& [image, label] = sample`.
struct Sample {
  /// A uint8 picture of shape C,H,W, or float32 values of any shape, on the CPU with any strides.
  /// It may be a view of the data set's own memory, so clone it before writing to it.
  /// It may be undefined if there are `tensors`.
  Tensor image{};
  int64_t label = 0;
  /// Anything else, such as token ids or targets: CPU tensors of any type and shape. A loader
  /// neither transforms nor normalises them.
  std::map<std::string, Tensor> tensors{};

  template <size_t Index>
  auto& get() & {
    return std::get<Index>(std::tie(image, label));
  }
  template <size_t Index>
  const auto& get() const& {
    return std::get<Index>(std::tie(image, label));
  }
  template <size_t Index>
  auto&& get() && {
    return std::move(get<Index>());
  }
};

/// Numbered samples. Derive from this to read data of your own.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  /// Several threads call this at once.
  virtual Sample get(int64_t index) const = 0;
  /// A name for each label, or none if the classes have no names.
  virtual std::vector<std::string> class_names() const { return {}; }

  /// A SHA-256 in hexadecimal, by which runs tell whether they have the same data. By default, of
  /// the size and at most 256 evenly spaced samples, without those that throw BadPicture. Override
  /// it if get() does not always give the same sample for an index.
  virtual std::string content_fingerprint() const;
  /// The whole path of the sample's file, or empty if it has none. It is called like get().
  virtual std::string sample_path(int64_t /*index*/) const { return {}; }
  /// A name that is the same on every machine. By default, such as "sample 7".
  virtual std::string sample_name(int64_t index) const;
};

/// A data set that is held in memory. A Loader may keep a copy of its pictures on a GPU, which
/// lasts as long as the set does.
class TensorDataset : public Dataset {
 public:
  /// `images` is uint8 of shape N,C,H,W, or float32 with N first, and is shared rather than copied.
  /// `labels` holds N integers. If there are class names, each label must have one.
  TensorDataset(Tensor images, const Tensor& labels, std::vector<std::string> class_names = {});

  int64_t size() const override { return images_.size(0); }
  Sample get(int64_t index) const override;
  std::vector<std::string> class_names() const override { return class_names_; }
  /// Of all pixels and labels.
  std::string content_fingerprint() const override;

  const Tensor& images() const { return images_; }
  /// As int64.
  const Tensor& labels() const { return labels_; }

 private:
  friend struct internal::GpuCopies;

  Tensor images_;
  Tensor labels_;
  std::vector<std::string> class_names_;
  std::shared_ptr<internal::GpuCopies> gpu_copies_;
};

/// Named tensors that are held in memory. Sample i has row i of each in Sample::tensors, no image,
/// and the label 0.
class TensorDictDataset : public Dataset {
 public:
  /// The tensors are on the CPU, have one size in their first dimension, and are shared rather than
  /// copied.
  explicit TensorDictDataset(std::map<std::string, Tensor> tensors);

  int64_t size() const override { return size_; }
  Sample get(int64_t index) const override;
  /// Of all names, types, shapes and elements.
  std::string content_fingerprint() const override;

  const std::map<std::string, Tensor>& tensors() const { return tensors_; }

 private:
  std::map<std::string, Tensor> tensors_;
  int64_t size_ = 0;
};

}  // namespace lockstep::data

namespace lockstep::internal {

/// Dataset::get(), in such a way that a call which never returns can be named.
data::Sample read_sample(const data::Dataset& dataset, int64_t index);

}  // namespace lockstep::internal

template <>
struct std::tuple_size<lockstep::data::Sample> : std::integral_constant<size_t, 2> {};
template <size_t Index>
struct std::tuple_element<Index, lockstep::data::Sample>
    : std::tuple_element<Index, std::tuple<lockstep::Tensor, int64_t>> {};
