#pragma once

#include <cstdint>
#include <optional>

#include "lockstep/nn/module.h"

namespace lockstep::nn {

struct EmbeddingOptions {
  int64_t num_embeddings = 0;
  int64_t embedding_dim = 0;
  /// A row that starts as zeros and gets no gradient. A negative one counts from the end.
  std::optional<int64_t> padding_idx{};
};

/// A table with a row for each token, which starts from the standard normal distribution.
class Embedding : public Module {
 public:
  Embedding(const EmbeddingOptions& options, Rng& rng);
  /// From integers of any type and shape to their rows, along a new last dimension.
  Variable forward(const Variable& input) override;

  const Variable& weight() const { return weight_; }

 private:
  Variable weight_;
  std::optional<int64_t> padding_idx_;
};

}  // namespace lockstep::nn
