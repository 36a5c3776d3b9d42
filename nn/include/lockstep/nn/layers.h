#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/autograd/image_ops.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/nn/module.h"

/// The standard layers. Their tensors' names, shapes and initial distributions are PyTorch's.
namespace lockstep::nn {

struct LinearOptions {
  int64_t in = 0;
  int64_t out = 0;
  bool bias = true;
};

class Linear : public Module {
 public:
  Linear(const LinearOptions& options, Rng& rng);
  Variable forward(const Variable& input) override;

  const Variable& weight() const { return weight_; }
  const Variable& bias() const { return bias_; }

 private:
  Variable weight_;
  Variable bias_;
};

struct Conv2dLayerOptions {
  int64_t in = 0;
  int64_t out = 0;
  Size2d kernel = 0;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

class Conv2d : public Module {
 public:
  Conv2d(const Conv2dLayerOptions& options, Rng& rng);
  Variable forward(const Variable& input) override;

  const Variable& weight() const { return weight_; }
  const Variable& bias() const { return bias_; }

 private:
  Conv2dOptions options_;
  Variable weight_;
  Variable bias_;
};

struct ConvTranspose2dLayerOptions {
  int64_t in = 0;
  int64_t out = 0;
  Size2d kernel = 0;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

class ConvTranspose2d : public Module {
 public:
  ConvTranspose2d(const ConvTranspose2dLayerOptions& options, Rng& rng);
  Variable forward(const Variable& input) override;

  const Variable& weight() const { return weight_; }
  const Variable& bias() const { return bias_; }

 private:
  ConvTranspose2dOptions options_;
  Variable weight_;
  Variable bias_;
};

struct UpsampleOptions {
  Size2d scale_factor = 2;
};

/// Takes the nearest pixel.
class Upsample : public Module {
 public:
  explicit Upsample(const UpsampleOptions& options = {}) : options_(options) {}
  Variable forward(const Variable& input) override {
    return upsample_nearest(input, options_.scale_factor);
  }

 private:
  UpsampleOptions options_;
};

struct BatchNorm2dOptions {
  int64_t channels = 0;
  double epsilon = 1e-5;
  double momentum = 0.1;
  bool relu = false;  ///< Ends with a ReLU, for less time and memory than a separate one takes.
};

class BatchNorm2d : public Module {
 public:
  explicit BatchNorm2d(const BatchNorm2dOptions& options);
  Variable forward(const Variable& input) override;
  /// Adds `residual` after normalising, and before the ReLU if there is one.
  Variable forward_with_residual(const Variable& input, const Variable& residual);

  /// In training, takes the moments over the peers' samples too. Null undoes it.
  void share_batch_with(std::shared_ptr<BatchPeers> peers) { peers_ = std::move(peers); }
  bool shares_batch() const { return peers_ != nullptr; }

  const Variable& weight() const { return weight_; }
  const Variable& bias() const { return bias_; }

 private:
  BatchNorm2dOptions options_;
  Variable weight_;
  Variable bias_;
  Variable running_mean_;
  Variable running_variance_;
  Variable batches_tracked_;
  std::shared_ptr<BatchPeers> peers_;
};

class Relu : public Module {
 public:
  Variable forward(const Variable& input) override { return relu(input); }
};

class Sigmoid : public Module {
 public:
  Variable forward(const Variable& input) override { return sigmoid(input); }
};

class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(const Pool2dOptions& options = {}) : options_(options) {}
  Variable forward(const Variable& input) override { return max_pool2d(input, options_); }

 private:
  Pool2dOptions options_;
};

class AvgPool2d : public Module {
 public:
  explicit AvgPool2d(const Pool2dOptions& options = {}) : options_(options) {}
  Variable forward(const Variable& input) override { return avg_pool2d(input, options_); }

 private:
  Pool2dOptions options_;
};

class AdaptiveAvgPool2d : public Module {
 public:
  explicit AdaptiveAvgPool2d(Size2d output_size) : size_(output_size) {}
  Variable forward(const Variable& input) override { return adaptive_avg_pool2d(input, size_); }

 private:
  Size2d size_;
};

/// Makes a row of each sample, in C,H,W order.
class Flatten : public Module {
 public:
  Variable forward(const Variable& input) override { return input.flatten(1); }
};

/// In training, zeroes each element with the given probability, and scales up the others to keep
/// the mean. Each call draws a new mask; reseed() decides the masks that follow.
class Dropout : public Module {
 public:
  Dropout(double probability, Rng& rng);
  Variable forward(const Variable& input) override;

 protected:
  void on_reseed(const Rng& rng) override { rng_ = rng; }

 private:
  double probability_;
  Rng rng_;
};

/// Applies its layers in turn. A layer without a name is named by its position. To nest
/// a lone Sequential, append() it: the constructor would take it for a move. List layers in braces:
/// between parentheses, the compiler chooses the order in which they draw their weights.
class Sequential : public Module {
 public:
  Sequential() = default;
  template <std::derived_from<Module>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <std::derived_from<Module> Layer>
  Layer& append(const std::string& name, Layer layer) {
    Layer& added = add_module(name, std::move(layer));
    layers_.push_back(&added);
    return added;
  }
  template <std::derived_from<Module> Layer>
  Layer& append(Layer layer) {
    return append(std::to_string(layers_.size()), std::move(layer));
  }

  Variable forward(const Variable& input) override;

 private:
  std::vector<Module*> layers_;
};

}  // namespace lockstep::nn
