#include "lockstep/nn/embedding.h"

#include "lockstep/autograd/indexing.h"
#include "lockstep/autograd/ops.h"
#include "lockstep/internal/check.h"

namespace lockstep::nn {

Embedding::Embedding(const EmbeddingOptions& options, Rng& rng) {
  const auto [rows, width, padding] = options;
  internal::require(
      rows > 0 && width > 0,
      "Embedding: num_embeddings and embedding_dim must be positive, but are {} and {}", rows,
      width);
  const Tensor table = randn({rows, width}, rng);
  if (padding) {
    internal::require(-rows <= *padding && *padding < rows,
                      "Embedding: padding_idx is {}, but there are {} rows", *padding, rows);
    padding_idx_ = *padding < 0 ? *padding + rows : *padding;
    table.select(0, *padding).fill(0);
  }
  weight_ = add_parameter("weight", table);
}

Variable Embedding::forward(const Variable& input) {
  internal::require(!is_floating(input.value().dtype()), "Embedding: expected integers, but got {}",
                    input.value().dtype());
  const Tensor tokens = input.value().flatten().to(DType::int64);
  Variable rows = index_select(weight_, 0, tokens);
  if (padding_idx_ && rows.requires_grad()) {
    rows = where(equal(tokens, *padding_idx_).unsqueeze(1), rows.value(), rows);
  }
  Shape shape = input.shape();
  shape.push_back(weight_.size(1));
  return rows.reshape(shape);
}

}  // namespace lockstep::nn
