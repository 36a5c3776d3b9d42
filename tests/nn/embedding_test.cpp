#include "lockstep/nn/embedding.h"

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/autograd/ops.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

using ::testing::ElementsAre;

TEST(Embedding, StartsFromTheStandardNormalDistribution) {
  Rng rng(1);
  const Tensor table = Embedding({100, 50}, rng).state_dict().at("weight");
  EXPECT_EQ(table.shape(), (Shape{100, 50}));
  EXPECT_NEAR(mean(table).item(), 0, 0.05);
  EXPECT_NEAR(mean(table * table).item(), 1, 0.08);
}

TEST(Embedding, LooksUpRowsAndAddsTheirGradients) {
  Rng rng;
  Embedding embedding({.num_embeddings = 3, .embedding_dim = 2}, rng);
  embedding.load_state_dict({{"weight", Tensor::arange(6).reshape({3, 2})}});
  const Autocast scope(DType::bfloat16);
  const Variable rows = embedding(Tensor::from<uint8_t>({2, 0, 2, 2}, {2, 2}));
  EXPECT_EQ(rows.shape(), (Shape{2, 2, 2}));
  EXPECT_EQ(rows.value().dtype(), DType::float32);
  EXPECT_THAT(rows.value().to_vector(), ElementsAre(4, 5, 0, 1, 4, 5, 4, 5));
  rows.backward({.gradient = Tensor::arange(8).reshape({2, 2, 2})});
  EXPECT_THAT(embedding.weight().grad().to_vector(), ElementsAre(2, 3, 0, 0, 10, 13));
  EXPECT_EQ(embedding(Tensor::from<int64_t>({1}, {})).shape(), Shape{2});
}

TEST(Embedding, ThePaddingRowStartsAtZeroAndGetsNoGradient) {
  Rng rng;
  Embedding embedding({.num_embeddings = 3, .embedding_dim = 1, .padding_idx = -2}, rng);
  EXPECT_EQ(embedding.weight().value().select(0, 1).item(), 0);
  embedding.weight().value().fill(5);
  const Variable total = sum(embedding(Tensor::from<int64_t>({0, 1, 1, 2, 2})));
  total.backward();
  EXPECT_EQ(total.item(), 25);
  EXPECT_THAT(embedding.weight().grad().to_vector(), ElementsAre(1, 0, 2));
}

TEST(Embedding, NamesWhatIsWrong) {
  Rng rng;
  EXPECT_REFUSED(Embedding({3, 0}, rng), "must be positive, but are 3 and 0");
  EXPECT_REFUSED(Embedding({3, 2, 3}, rng), "padding_idx is 3, but there are 3 rows");
  Embedding embedding({3, 2}, rng);
  EXPECT_REFUSED(embedding(Tensor::zeros({2})), "expected integers, but got float32");
  EXPECT_REFUSED(embedding(Tensor::arange(4)), "the index 3 is out of range");
}

}  // namespace
}  // namespace lockstep::nn
