#include "lockstep/nn/vit.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "lockstep/autograd/attention.h"
#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/function.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/strassen.h"
#include "lockstep/nn/activations.h"
#include "lockstep/nn/normalization.h"
#include "lockstep/nn/stochastic_depth.h"

// Between the first layers and the last, the tokens are [batch, tokens, features].
namespace lockstep::nn {
namespace {

// timm cuts its normal distribution off at 2, which is a hundred of these.
constexpr double vit_deviation = 0.02;

autograd::Gradients strassen_backward(const autograd::Context& context) {
  autograd::Gradients grads(3);
  if (context.needs(0)) grads[0] = internal::strassen_matmul(context.grad(), context.saved(1), {});
  if (context.needs(1) || context.needs(2)) {
    const auto [weight, bias] = internal::strassen_linear_grads(context.grad(), context.saved(0));
    grads[1] = weight;
    grads[2] = bias;
  }
  return grads;
}

/// Nearly all of the work is in these layers, so they train by Strassen's algorithm where it suits.
class VitLinear : public Linear {
 public:
  VitLinear(int64_t in, int64_t out, Rng& rng) : Linear({in, out}, rng) {
    weight().value().copy_from(randn({out, in}, rng) * vit_deviation);
    bias().value().fill(0);
  }

  Variable forward(const Variable& input) override {
    const Tensor rows = input.value();
    const Tensor matrix = weight().value();
    if (!is_training() || autocast_dtype() || !internal::suits_strassen(rows, matrix))
      return Linear::forward(input);
    return autograd::record("linear",
                            internal::strassen_matmul(rows, matrix.transpose(0, 1), bias().value()),
                            {input, weight(), bias()}, {rows, matrix}, strassen_backward);
  }
};

LayerNorm vit_norm(int64_t features) {
  return LayerNorm({.features = features, .epsilon = 1e-6});
}

/// One tall matrix product is faster than one for each sample.
Variable apply_to_rows(Module& layer, const Variable& tokens) {
  const Variable rows = layer(tokens.reshape({tokens.size(0) * tokens.size(1), tokens.size(2)}));
  return rows.reshape({tokens.size(0), tokens.size(1), rows.size(1)});
}

/// [to, from]: bicubic resampling of a line, with antialiasing, as in PyTorch and Pillow.
Tensor bicubic_matrix(int64_t to, int64_t from) {
  const auto cubic = [](double x) {
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
  };
  const double step = static_cast<double>(from) / static_cast<double>(to);
  std::vector<float> weights(to * from);
  for (int64_t i = 0; i < to * from; ++i) {
    const int64_t row = i / from;
    const double distance =
        static_cast<double>(i % from) + 0.5 - (static_cast<double>(row) + 0.5) * step;
    weights[i] = static_cast<float>(cubic(std::abs(distance) / std::max(step, 1.0)));
  }
  const Tensor matrix = Tensor::from(weights, {to, from});
  return matrix / sum(matrix, {1}, true);
}

/// Makes tokens of the patches' maps, puts the class token first, and adds the positions.
class VitTokens : public Module {
 public:
  VitTokens(Variable class_token, Variable positions, int64_t grid)
      : class_token_(std::move(class_token)), positions_(std::move(positions)), grid_(grid) {}

  Variable forward(const Variable& maps) override {
    const Variable patches = maps.flatten(2).transpose(1, 2).to(positions_.value().dtype());
    const Variable first = class_token_.expand({maps.size(0), 1, maps.size(1)});
    return cat({first, patches}, 1) + positions_for(maps.size(2), maps.size(3));
  }

 private:
  Variable positions_for(int64_t rows, int64_t columns) {
    if (rows == grid_ && columns == grid_) return positions_;
    const Autocast full_precision(std::nullopt);
    const int64_t features = positions_.size(2);
    Variable grid = positions_.slice(1, 1, positions_.size(1)).reshape({grid_, grid_, features});
    grid = matmul(resampling_to(columns), grid).flatten(1);
    grid = matmul(resampling_to(rows), grid).reshape({1, rows * columns, features});
    return cat({positions_.slice(1, 0, 1), grid}, 1);
  }

  /// They are kept, because a CUDA graph cannot upload one, and goes on reading its address.
  Variable resampling_to(int64_t size) {
    const Device device = positions_.value().device();
    Tensor& matrix = resamplings_[size];
    if (!matrix.defined() || matrix.device() != device)
      matrix = bicubic_matrix(size, grid_).to(device);
    return matrix;
  }

  Variable class_token_;
  Variable positions_;
  int64_t grid_;
  std::map<int64_t, Tensor> resamplings_;
};

class VitAttention : public Module {
 public:
  VitAttention(const VitSize& size, Rng& rng)
      : heads_(size.heads),
        qkv_(&add_module("qkv", VitLinear(size.features, 3 * size.features, rng))),
        proj_(&add_module("proj", VitLinear(size.features, size.features, rng))) {}

  Variable forward(const Variable& tokens) override {
    return apply_to_rows(
        *proj_, autograd::internal::packed_attention(apply_to_rows(*qkv_, tokens), heads_));
  }

  /// The result for the first token alone, which needs no key or value of any token x. A score
  /// q . (K x) is (K^T q) . x, and the mean of the values V x is V times the mean of the tokens.
  /// The keys' bias shifts all scores alike, and so changes no weight.
  Variable of_first_token(const Variable& tokens) {
    const int64_t batch = tokens.size(0);
    const int64_t features = tokens.size(2);
    const int64_t head_size = features / heads_;
    const Variable weights = qkv_->weight().reshape({3, heads_, head_size, features});
    const Variable biases = qkv_->bias().reshape({3, heads_, 1, head_size});
    const auto project = [&](const Variable& x, int64_t part) {
      return matmul(x, weights.select(0, part).transpose(1, 2)) + biases.select(0, part);
    };
    const Variable queries = matmul(project(tokens.select(1, 0), 0), weights.select(0, 1));
    const Variable means = scaled_dot_product_attention(queries.transpose(0, 1), tokens, tokens,
                                                        {.scale = 1 / std::sqrt(head_size)});
    const Variable mixed = project(means.transpose(0, 1), 2).transpose(0, 1);
    return (*proj_)(mixed.reshape({batch, features})).unsqueeze(1);
  }

 private:
  int64_t heads_;
  Linear* qkv_;
  Linear* proj_;
};

Sequential vit_mlp(int64_t features, Rng& rng) {
  Sequential mlp;
  mlp.append("fc1", VitLinear(features, 4 * features, rng));
  mlp.append("act", Gelu());
  mlp.append("fc2", VitLinear(4 * features, features, rng));
  return mlp;
}

/// The head reads only the class token, so the last block computes no other.
class VitBlock : public Module {
 public:
  VitBlock(const VitSize& size, double drop_path, bool is_last, Rng& rng)
      : is_last_(is_last),
        norm1_(&add_module("norm1", vit_norm(size.features))),
        attn_(&add_module("attn", VitAttention(size, rng))),
        norm2_(&add_module("norm2", vit_norm(size.features))),
        mlp_(&add_module("mlp", vit_mlp(size.features, rng))),
        drop_path_(&add_module("drop_path", StochasticDepth(drop_path, rng))) {}

  Variable forward(const Variable& input) override {
    const Variable normed = (*norm1_)(input);
    Variable x = is_last_ ? input.slice(1, 0, 1) : input;
    x = x + (*drop_path_)(is_last_ ? attn_->of_first_token(normed) : (*attn_)(normed));
    x = x + (*drop_path_)(apply_to_rows(*mlp_, (*norm2_)(x)));
    return is_last_ ? x.squeeze(1) : x;
  }

 private:
  bool is_last_;
  LayerNorm* norm1_;
  VitAttention* attn_;
  LayerNorm* norm2_;
  Sequential* mlp_;
  StochasticDepth* drop_path_;
};

/// Lets a Sequential own parameters: timm has two at the root.
struct SequentialWithParameters : Sequential {
  using Sequential::add_parameter;
};

}  // namespace

Sequential vit(const VitSize& size, const VitOptions& options, Rng& rng) {
  const auto [features, depth, heads] = size;
  const int64_t patch = options.patch_size;
  internal::require(depth > 0 && heads > 0 && features > 0 && features % heads == 0,
                    "vit: expected some blocks, and features that are a positive multiple of the "
                    "heads, but got {} blocks, {} features and {} heads",
                    depth, features, heads);
  internal::require(patch > 0 && options.image_size >= patch,
                    "vit: expected a patch size from 1 to the image size, {}, but got {}",
                    options.image_size, patch);
  internal::require(0 <= options.drop_path_rate && options.drop_path_rate <= 1,
                    "vit: expected a drop_path_rate from 0 to 1, but got {}",
                    options.drop_path_rate);
  const int64_t grid = options.image_size / patch;

  SequentialWithParameters model;
  const Variable class_token =
      model.add_parameter("cls_token", randn({1, 1, features}, rng) * 1e-6);
  const Variable positions =
      model.add_parameter("pos_embed", randn({1, grid * grid + 1, features}, rng) * vit_deviation);
  model.append("patch_embed", Sequential())
      .append("proj",
              Conv2d({.in = options.in_channels, .out = features, .kernel = patch, .stride = patch},
                     rng));
  model.append("tokens", VitTokens(class_token, positions, grid));
  Sequential& blocks = model.append("blocks", Sequential());
  for (int64_t i = 0; i < depth; ++i) {
    const double progress =
        static_cast<double>(i) / static_cast<double>(std::max<int64_t>(depth - 1, 1));
    blocks.append(VitBlock(size, options.drop_path_rate * progress, i == depth - 1, rng));
  }
  model.append("norm", vit_norm(features));
  model.append("head", VitLinear(features, options.classes, rng));
  return static_cast<Sequential&&>(model);
}

Sequential vit_tiny(const VitOptions& options, Rng& rng) {
  return vit({.features = 192, .depth = 12, .heads = 3}, options, rng);
}

}  // namespace lockstep::nn
