#pragma once

#include <string>
#include <vector>

#include "lockstep/nn/module.h"

namespace lockstep::nn {

/// An exponential moving average of a module's parameters and buffers. It starts as their copy.
class ModelEma {
 public:
  /// Move the module to its device first. `decay` is from 0 to 1.
  explicit ModelEma(const Module& module, double decay = 0.999);

  /// average = decay x average + (1 - decay) x weights, but integers are copied. Call it after each
  /// step of the optimiser. It does not wait for a GPU, so a CUDA graph can hold it.
  void update();

  /// Exchanges the average and the module's own values, in place. A second call undoes it.
  void swap();

  /// The values that are not in the module, by its names. They share storage with this object.
  StateDict state_dict() const;
  /// Throws an InputError, and changes nothing, unless the names and shapes are the module's.
  void load_state_dict(const StateDict& state);

 private:
  struct Entry {
    std::string name;
    Tensor weight;
    Tensor average;
  };

  double decay_;
  std::vector<Entry> entries_;
  Tensor negative_rate_;  ///< decay - 1, on the device.
};

}  // namespace lockstep::nn
