#pragma once

#include <string>
#include <vector>

#include "lockstep/data/dataset.h"

#include "train/provenance.h"

namespace lockstep::train {

struct DummyShape {
  int64_t training_samples;
  int64_t classes;
  int64_t channels;
  int64_t side;
};

/// That of the data set with this name, or without one of ImageNet.
DummyShape dummy_shape_for(const std::string& dataset);

/// Noise. An epoch is as long as the real one, but validation is short.
class DummyData : public data::Dataset {
 public:
  DummyData(const DummyShape& shape, data::Split split);

  int64_t size() const override { return size_; }
  data::Sample get(int64_t index) const override;
  std::vector<std::string> class_names() const override;

 private:
  int64_t size_;
  int64_t classes_;
  Tensor pictures_;
};

inline Fingerprint fingerprint_of(const DummyData& dataset) {
  return {dataset.size(), "dummy"};
}

}  // namespace lockstep::train
