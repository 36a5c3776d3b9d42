#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/autograd/autocast.h"
#include "lockstep/nn/layers.h"

#include "support/errors.h"

namespace lockstep::nn {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::error_from;
using ::testing::FloatEq;
using ::testing::HasSubstr;

Sequential small_net(uint64_t seed) {
  Rng rng(seed);
  return Sequential(Conv2d({.in = 2, .out = 3, .kernel = 3, .bias = false}, rng),
                    BatchNorm2d({.channels = 3}), Relu(), AvgPool2d(), Flatten(),
                    Sequential(Dropout(0.5, rng), Linear({.in = 12, .out = 2}, rng)));
}

Tensor small_batch() {
  Rng rng(9);
  return randn({4, 2, 6, 6}, rng);
}

std::vector<std::string> names_of(const std::vector<NamedVariable>& variables) {
  std::vector<std::string> names;
  names.reserve(variables.size());
  for (const auto& [name, variable] : variables) names.push_back(name);
  return names;
}

TEST(Module, NamesItsPartsByPath) {
  const Sequential net = small_net(0);
  EXPECT_THAT(names_of(net.named_parameters()),
              ElementsAre("0.weight", "1.weight", "1.bias", "5.1.weight", "5.1.bias"));
  EXPECT_THAT(names_of(net.named_buffers()),
              ElementsAre("1.running_mean", "1.running_var", "1.num_batches_tracked"));
}

TEST(Module, LoadsLenientlyAndSaysWhatItSkipped) {
  Sequential net = small_net(0);
  StateDict state = small_net(1).state_dict();
  state.erase("5.1.bias");
  state["5.1.weight"] = Tensor::zeros({3, 12});
  state["extra"] = Tensor::zeros({1});
  EXPECT_REFUSED(net.load_state_dict(state, true), "5.1.weight is [3, 12] instead of [2, 12]");

  const auto [missing, unexpected, mismatched] = net.load_state_dict(state, false);
  EXPECT_THAT(missing, ElementsAre("5.1.bias"));
  EXPECT_THAT(unexpected, ElementsAre("extra"));
  EXPECT_THAT(mismatched, ElementsAre("5.1.weight"));
  EXPECT_EQ(net.state_dict().at("0.weight").to_vector(), state.at("0.weight").to_vector());
  for (const char* name : {"5.1.weight", "5.1.bias"}) {
    EXPECT_EQ(net.state_dict().at(name).to_vector(),
              small_net(0).state_dict().at(name).to_vector());
  }
}

TEST(Module, FrozenPartsRecordNoGraphAndLoseTheirGradients) {
  Rng rng;
  Sequential backbone = small_net(0);
  Linear head({.in = 2, .out = 1}, rng);
  sum(head(backbone(small_batch()))).backward();

  backbone.set_requires_grad(false);
  const Variable features = backbone(small_batch());
  EXPECT_FALSE(features.requires_grad());
  sum(head(features)).backward();
  for (const Variable& parameter : backbone.parameters()) EXPECT_FALSE(parameter.grad().defined());

  backbone.set_requires_grad(true);
  sum(head(backbone(small_batch()))).backward();
  for (const Variable& parameter : backbone.parameters()) EXPECT_TRUE(parameter.grad().defined());
}

TEST(Module, TakesSeveralInputs) {
  class Joined : public Module {
   public:
    Variable forward_many(const std::vector<Variable>& inputs) override { return cat(inputs); }
  };
  Joined joined;
  Module& module = joined;
  const Tensor one = Tensor::ones({1});
  EXPECT_THAT(module(one, Variable(one * 2)).value().to_vector(), ElementsAre(1, 2));
  EXPECT_THAT(module(one, one * 2, one * 3).value().to_vector(), ElementsAre(1, 2, 3));
  EXPECT_REFUSED(Relu()(one, one), "got 2 inputs", "forward_many()");
}

TEST(Module, RefusesANameTwiceOrWithADot) {
  Sequential net;
  net.append("act", Relu());
  EXPECT_THAT(error_from([&] { net.append("act", Relu()); }), HasSubstr("already has"));
  EXPECT_THAT(error_from([&] { net.append("a.b", Relu()); }), HasSubstr("dot"));
}

TEST(Module, StateDictCarriesTheFunctionOver) {
  Sequential source = small_net(1);
  source(small_batch());
  Sequential target = small_net(2);
  target.load_state_dict(source.state_dict());
  source.eval();
  target.eval();
  EXPECT_EQ(target(small_batch()).value().to_vector(), source(small_batch()).value().to_vector());
  EXPECT_EQ(target.state_dict().at("1.num_batches_tracked").item<int64_t>(), 1);
}

TEST(Module, ABadStateDictIsListedAndChangesNothing) {
  Sequential net = small_net(1);
  const std::vector<float> before = net.state_dict().at("0.weight").to_vector();
  StateDict state = small_net(2).state_dict();
  state.erase("1.bias");
  state["5.1.bias"] = Tensor::zeros({7});
  state["extra"] = Tensor::zeros({1});
  EXPECT_THAT(error_from<InputError>([&] { net.load_state_dict(state); }),
              AllOf(HasSubstr("missing: 1.bias"), HasSubstr("5.1.bias is [7] instead of [2]"),
                    HasSubstr("unexpected: extra")));
  EXPECT_EQ(net.state_dict().at("0.weight").to_vector(), before);
}

TEST(Module, EvaluationChangesNoStateAndIsNotRandom) {
  Sequential net = small_net(1);
  net.eval();
  EXPECT_EQ(net(small_batch()).value().to_vector(), net(small_batch()).value().to_vector());
  EXPECT_THAT(net.state_dict().at("1.running_mean").to_vector(), Each(0));
  net.train();
  EXPECT_NE(net(small_batch()).value().to_vector(), net(small_batch()).value().to_vector());
}

TEST(Dropout, KeepsTheMeanAndMasksTheGradientAlike) {
  Rng rng;
  Dropout dropout(0.25, rng);
  const Variable input = Variable::parameter(Tensor::ones({20000}));
  const Variable output = dropout(input);
  sum(output).backward();
  EXPECT_THAT(output.value().to_vector(), Each(AnyOf(0, FloatEq(4.0F / 3))));
  EXPECT_NEAR(mean(output).item(), 1, 0.02);
  EXPECT_EQ(input.grad().to_vector(), output.value().to_vector());
  EXPECT_THAT(Dropout(1, rng)(input).value().to_vector(), Each(0));
}

TEST(Dropout, ReseedDecidesTheMasksAndEachLayerGetsItsOwn) {
  Rng rng;
  Sequential net(Dropout(0.5, rng), Dropout(0.5, rng));
  const auto output_for = [&](uint64_t seed) {
    net.reseed(Rng(seed));
    return net(Tensor::ones({4000})).value();
  };
  EXPECT_EQ(output_for(1).to_vector(), output_for(1).to_vector());
  EXPECT_NE(output_for(1).to_vector(), output_for(2).to_vector());
  EXPECT_NEAR(sum(greater(output_for(1), 0)).item() / 4000, 0.25, 0.03);
}

TEST(Layers, StartUniformWithinOneOverRootFanIn) {
  Rng rng;
  const Linear linear({.in = 100, .out = 200}, rng);
  const Conv2d conv({.in = 8, .out = 200, .kernel = 5, .groups = 2}, rng);
  for (const Tensor& weight : {linear.weight().value(), conv.weight().value()}) {
    EXPECT_NEAR(max(weight).item(), 0.1, 1e-3);
    EXPECT_NEAR(min(weight).item(), -0.1, 1e-3);
    EXPECT_NEAR(mean(weight * weight).item(), 0.01 / 3, 1e-4);
  }
}

TEST(Layers, RefuseImpossibleSizes) {
  Rng rng;
  EXPECT_THAT(error_from([&] { Linear({.in = 3}, rng); }), HasSubstr("must be positive"));
  EXPECT_THAT(error_from([&] { Conv2d({.in = 3, .out = 4, .kernel = 1, .groups = 2}, rng); }),
              HasSubstr("2 groups"));
  EXPECT_THAT(error_from([&] { Dropout(1.5, rng); }), HasSubstr("from 0 to 1"));
}

TEST(ConvTranspose2d, HasPyTorchsShapesAndInitialRange) {
  Rng rng;
  const ConvTranspose2d layer({.in = 6, .out = 200, .kernel = {1, 4}, .groups = 2}, rng);
  EXPECT_THAT(names_of(layer.named_parameters()), ElementsAre("weight", "bias"));
  EXPECT_EQ(layer.weight().shape(), (Shape{6, 100, 1, 4}));
  EXPECT_EQ(layer.bias().shape(), Shape{200});
  for (const Variable& parameter : layer.parameters()) {
    EXPECT_NEAR(max(abs(parameter)).item(), 0.049, 0.001);
  }
  EXPECT_REFUSED(ConvTranspose2d({.in = 2, .out = 3}, rng), "ConvTranspose2d", "0 x 0");
  EXPECT_REFUSED(ConvTranspose2d({.in = 2, .out = 3, .kernel = 1, .groups = 2}, rng), "2 groups");
}

TEST(Decoder, EnlargesItsInputAndFollowsAutocast) {
  Rng rng;
  const ConvTranspose2dLayerOptions doubling{
      .in = 2, .out = 3, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1};
  Sequential decoder(ConvTranspose2d(doubling, rng), Upsample({.scale_factor = 3}), Sigmoid());
  const std::vector<Variable> parameters = decoder.parameters();
  const Tensor expected = sigmoid(
      upsample_nearest(conv_transpose2d(small_batch(), parameters[0].value(), parameters[1].value(),
                                        {.stride = 2, .padding = 1, .output_padding = 1}),
                       3));
  EXPECT_EQ(expected.shape(), (Shape{4, 3, 36, 36}));
  EXPECT_EQ(decoder(small_batch()).value().to_vector(), expected.to_vector());

  const Autocast scope(DType::bfloat16);
  const Variable narrow = decoder(small_batch());
  EXPECT_EQ(narrow.value().dtype(), DType::bfloat16);
  EXPECT_LT(max(abs(narrow.value() - expected)).item(), 0.01);
  mean(narrow).backward();
  EXPECT_EQ(parameters[0].grad().dtype(), DType::float32);
}

}  // namespace
}  // namespace lockstep::nn
