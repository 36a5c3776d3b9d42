#include "lockstep/nn/embedding.h"

#include <gmock/gmock.h>

#include "lockstep/autograd/indexing.h"
#include "lockstep/nn/layers.h"
#include "lockstep/nn/loss.h"

#include "cuda/portable/graph_task.h"

namespace lockstep::testing {
namespace {

/// Uses each indexing operation, and each option of the cross-entropy. Token 0 is padding.
class TokenModel : public nn::Module {
 public:
  TokenModel()
      : table_(add_module("table", nn::Embedding({6, 8, 0}, rng_))),
        frozen_(add_module("frozen", nn::Linear({.in = 8, .out = 8}, rng_))),
        head_(add_module("head", nn::Linear({.in = 8, .out = 6}, rng_))),
        class_weights_(add_buffer("class_weights", rand({6}, rng_))) {
    frozen_.set_requires_grad(false);
  }

  Variable forward_many(const std::vector<Variable>& inputs) override {
    const Tensor tokens = inputs[0].value();
    const Tensor labels = inputs[1].value();
    const Variable rows = pad(flip(table_(tokens), {1}), {0, 0, 2, 1}, {PadMode::reflect});
    const Variable logits = head_(frozen_(mean(rows, {1})));
    const Variable mixed = scatter_add(logits, 1, tokens, gather(logits, 1, flip(tokens, {1})));
    const nn::Reduction none = nn::Reduction::none;
    return nn::cross_entropy(logits, labels, class_weights_.value(), {0.1, none, 0}) +
           nn::cross_entropy(mixed, sigmoid(logits.value()), {.reduction = none});
  }

 private:
  Rng rng_{5};
  nn::Embedding& table_;
  nn::Linear& frozen_;
  nn::Linear& head_;
  Variable class_weights_;
};

void use_token_model(train::Task& task, int /*rank*/, std::atomic<int>& /*interrupt*/) {
  task.data = [] {
    Rng rng(2);
    const Tensor tokens = (rand({48, 4}, rng) * 6).to(DType::uint8);
    return train::Data{
        .train = data::TensorDictDataset({{"tokens", tokens}, {"labels", tokens.select(1, 0)}})};
  };
  task.model = [] { return TokenModel(); };
  task.loss = [](nn::Module& model, const data::Batch& batch) {
    return model(batch.tensors.at("tokens"), batch.tensors.at("labels"));
  };
}

TEST(TokensOnGpu, TrainInAGraphWithTheBitsOfEagerSteps) {
  for (const std::string precision : {"fp32", "bf16"}) {
    const FinishedRun run =
        GraphRuns().expect_eager_bits(1, "--max-steps 6 --precision " + precision, use_token_model);
    EXPECT_EQ(run.err, "");
    EXPECT_THAT(run.out, ::testing::HasSubstr("replayed as a CUDA graph"));
  }
}

TEST(TokensOnGpu, NothingChangesAFrozenParameter) {
  const std::string flags =
      "--virtual-ranks 3 --optimizer adamw --weight-decay 0.5 --clip-grad-norm 1 --precision fp16 ";
  GraphRuns runs;
  const FinishedRun half =
      runs.train(2, flags + "--shard-optimizer --max-steps 3", use_token_model);
  const FinishedRun resumed =
      runs.train(1, flags + "--max-steps 7 --resume " + half.folder.string(), use_token_model);
  const FinishedRun whole = runs.train(1, flags + "--max-steps 7", use_token_model);
  EXPECT_TRUE(resumed.bytes("model.safetensors") == whole.bytes("model.safetensors"));

  const StateDict trained = load_safetensors(resumed.folder / "model.safetensors").tensors;
  for (const auto& [name, parameter] : TokenModel().named_parameters()) {
    EXPECT_EQ(trained.at(name).to_vector() == parameter.value().to_vector(),
              name.starts_with("frozen"))
        << name;
  }
}

}  // namespace
}  // namespace lockstep::testing
