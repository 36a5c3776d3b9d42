#include "lockstep/nn/model_ema.h"

#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

/// A tensor of each kind that an update treats in a way of its own.
struct MixedState : Module {
  explicit MixedState(Rng& rng) {
    add_parameter("filters", randn({2, 3, 2, 2}, rng).contiguous(Layout::channels_last));
    add_buffer("mean", randn({5}, rng));
    add_buffer("with_gaps", randn({6}, rng).slice(0, 0, 6, 2));
    add_buffer("narrow", randn({3}, rng).to(DType::float16));
    add_buffer("count", Tensor::zeros({}, {DType::int64}));
    add_buffer("nothing", Tensor::empty({0}));
  }

  void change(Rng& rng) const {
    for (auto& [name, tensor] : state_dict()) tensor.copy_from(randn(tensor.shape(), rng) * 3);
  }

  std::string bytes() const { return encode_safetensors({state_dict()}); }
};

TEST(ModelEma, FollowsTheFormulaAndCopiesIntegers) {
  for (const double decay : {0.0, 0.3, 0.99, 1.0}) {
    Rng rng(1);
    const MixedState module(rng);
    ModelEma ema(module, decay);
    std::map<std::string, std::vector<double>> expected;
    for (int step = 0; step < 6; ++step) {
      if (step > 0) {
        module.change(rng);
        ema.update();
      }
      for (const auto& [name, tensor] : module.state_dict()) {
        const double kept = step > 0 && name != "count" ? decay : 0;
        const std::vector<float> now = tensor.to_vector();
        const std::vector<float> found = ema.state_dict().at(name).to_vector();
        const double rounding = name == "narrow" ? 2e-2 : 2e-6;
        expected[name].resize(now.size());
        for (size_t i = 0; i < now.size(); ++i) {
          expected[name][i] = kept * expected[name][i] + (1 - kept) * now[i];
          EXPECT_NEAR(found[i], expected[name][i], kept == 0 ? 0 : rounding) << name << decay;
        }
      }
    }
  }
}

TEST(ModelEma, KeepsEveryBitOfAWeightThatNeverChanges) {
  Rng rng(2);
  MixedState module(rng);
  module.state_dict().at("mean").select(0, 0).fill(-0.0);
  const std::string before = module.bytes();
  ModelEma ema(module, 0.9);
  for (int step = 0; step < 50; ++step) ema.update();
  EXPECT_TRUE(encode_safetensors({ema.state_dict()}) == before);
  ema.update();
  ema.swap();
  EXPECT_TRUE(module.bytes() == before);
}

TEST(ModelEma, SwapsInPlaceAndBack) {
  Rng rng(3);
  MixedState module(rng);
  ModelEma ema(module, 0.5);
  module.change(rng);
  ema.update();
  const std::string raw = module.bytes();
  const std::string average = encode_safetensors({ema.state_dict()});
  ASSERT_TRUE(raw != average);
  ema.swap();
  EXPECT_TRUE(module.bytes() == average);
  ema.swap();
  EXPECT_TRUE(module.bytes() == raw);
  EXPECT_TRUE(encode_safetensors({ema.state_dict()}) == average);
}

TEST(ModelEma, LoadsOnlyAStateThatFits) {
  Rng rng(4);
  const MixedState module(rng);
  const MixedState other(rng);
  ModelEma ema(module);
  StateDict state = other.state_dict();
  state["surplus"] = Tensor::zeros({});
  EXPECT_REFUSED(ema.load_state_dict(state), "6 tensors, but got 7");
  state["with_gaps"] = Tensor::zeros({4});
  EXPECT_REFUSED(ema.load_state_dict(state), "no with_gaps of shape [3]");
  EXPECT_TRUE(encode_safetensors({ema.state_dict()}) == module.bytes());
  ema.load_state_dict(other.state_dict());
  EXPECT_TRUE(encode_safetensors({ema.state_dict()}) == other.bytes());
  EXPECT_REFUSED(ModelEma(module, 1.5), "decay must be from 0 to 1");
}

}  // namespace
}  // namespace lockstep::nn
