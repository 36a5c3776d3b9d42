#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/tensor/tensor.h"

namespace lockstep::data {

enum class Split { train, test };

struct Sample {
  /// A uint8 picture of shape C,H,W, or float32 values of any shape, on the CPU with any strides.
  /// It may be a view of the data set's own memory, so clone it before writing to it.
  Tensor image{};
  int64_t label = 0;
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
};

/// A data set that is held in memory.
class TensorDataset : public Dataset {
 public:
  /// `images` is uint8 of shape N,C,H,W, or float32 with N first, and is shared rather than copied.
  /// `labels` holds N integers. If there are class names, each label must have one.
  TensorDataset(Tensor images, const Tensor& labels, std::vector<std::string> class_names = {});

  int64_t size() const override { return images_.size(0); }
  Sample get(int64_t index) const override;
  std::vector<std::string> class_names() const override { return class_names_; }

  const Tensor& images() const { return images_; }
  /// As int64.
  const Tensor& labels() const { return labels_; }

 private:
  Tensor images_;
  Tensor labels_;
  std::vector<std::string> class_names_;
};

}  // namespace lockstep::data
