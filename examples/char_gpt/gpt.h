#pragma once

#include <cstdint>

#include <lockstep/autograd/activations.h>
#include <lockstep/nn/attention.h>
#include <lockstep/nn/embedding.h>
#include <lockstep/nn/layers.h>
#include <lockstep/nn/normalization.h>

namespace char_gpt {

using namespace lockstep;

constexpr int64_t byte_values = 256;

struct GptSize {
  int64_t context;  ///< The most bytes that the model sees at once.
  int64_t width;
  int64_t depth;
  int64_t heads;
};

/// Each position first looks back at the earlier ones, and then works on what it has found.
class Block : public nn::Module {
 public:
  Block(int64_t width, int64_t heads, Rng& rng)
      : norm1_(add_module("norm1", nn::LayerNorm({.features = width}))),
        attention_(add_module(
            "attention",
            nn::MultiheadAttention({.features = width, .heads = heads, .bias = false}, rng))),
        norm2_(add_module("norm2", nn::LayerNorm({.features = width}))),
        up_(add_module("up", nn::Linear({.in = width, .out = 4 * width}, rng))),
        down_(add_module("down", nn::Linear({.in = 4 * width, .out = width}, rng))) {}

  Variable forward(const Variable& input) override {
    const Variable normed = norm1_(input);
    const Variable x = input + attention_(normed, normed, normed, {.is_causal = true});
    return x + down_(gelu(up_(norm2_(x))));
  }

 private:
  nn::LayerNorm& norm1_;
  nn::MultiheadAttention& attention_;
  nn::LayerNorm& norm2_;
  nn::Linear& up_;
  nn::Linear& down_;
};

/// From bytes, [batch, length], to the logits of the byte after each, [batch, length, 256].
class Gpt : public nn::Module {
 public:
  Gpt(const GptSize& size, Rng& rng)
      : bytes_(add_module("bytes", nn::Embedding({byte_values, size.width}, rng))),
        positions_(add_module("positions", nn::Embedding({size.context, size.width}, rng))),
        blocks_(add_module("blocks", blocks(size, rng))),
        norm_(add_module("norm", nn::LayerNorm({.features = size.width}))),
        head_(add_module("head", nn::Linear({.in = size.width, .out = byte_values}, rng))) {}

  Variable forward(const Variable& text) override {
    const Variable x = bytes_(text) + positions_.weight().slice(0, 0, text.size(1));
    return head_(norm_(blocks_(x)));
  }

 private:
  static nn::Sequential blocks(const GptSize& size, Rng& rng) {
    nn::Sequential all;
    for (int64_t i = 0; i < size.depth; ++i) all.append(Block(size.width, size.heads, rng));
    return all;
  }

  nn::Embedding& bytes_;
  nn::Embedding& positions_;
  nn::Sequential& blocks_;
  nn::LayerNorm& norm_;
  nn::Linear& head_;
};

}  // namespace char_gpt
