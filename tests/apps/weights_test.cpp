#include <gmock/gmock.h>

#include "lockstep/nn/layers.h"
#include "lockstep/train/checkpoint.h"

#include "checkpoint/format.h"
#include "data/torch_files.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "vision/architectures.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// All its names start with "encoder.".
class OwnModel : public nn::Module {
 public:
  explicit OwnModel(uint64_t seed) {
    Rng rng(seed);
    add_module("encoder", nn::Linear({.in = 2, .out = 3}, rng));
  }
};

StateDict prefixed(const std::string& prefix, const StateDict& tensors, StateDict others = {}) {
  for (const auto& [name, tensor] : tensors) others[prefix + name] = tensor;
  return others;
}

StateDict resnet20() {
  Rng rng;
  return vision::architecture("resnet20").build({4, 3, nn::Stem::cifar}, rng).state_dict();
}

std::vector<std::string> names_of(const StateDict& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) names.push_back(name);
  return names;
}

train::Weights unwrapped(StateDict tensors) {
  train::Weights weights{"the file", std::move(tensors)};
  vision::unwrap_features(weights);
  return weights;
}

class ForeignWeights : public ::testing::Test {
 protected:
  /// A checkpoint by torch.save, with these state dicts.
  void save(const std::map<std::string, StateDict>& models) const {
    TorchStorages storages;
    NamedFiles items = {{"epoch", py::integer(1)}};
    for (const auto& [key, tensors] : models)
      items.emplace_back(key, pickle_state_dict(tensors, storages));
    write_file(file, zip(torch_records(py::dict(items), storages)));
  }

  /// Whether a model gets the `expected` weights from the file.
  bool loads(const StateDict& expected, const std::string& keys = "") const {
    OwnModel model(0);
    train::load_weights(model, train::read_weights(file + keys));
    return encode_safetensors({model.state_dict()}) == encode_safetensors({expected});
  }

  const TempFolder folder;
  const std::string file = folder / "at 12:30.bin";
  const StateDict first = OwnModel(1).state_dict();
  const StateDict second = OwnModel(2).state_dict();
};

TEST_F(ForeignWeights, LoseThePrefixThatTheModelLacks) {
  for (const std::string prefix :
       {"", "model.", "encoder.", "module._orig_mod.", "_orig_mod.net.module.backbone."}) {
    save({{"state_dict", prefixed(prefix, first)}});
    EXPECT_TRUE(loads(first)) << prefix;
    save_safetensors(file, {prefixed(prefix, first)});
    EXPECT_TRUE(loads(first)) << prefix;
  }
  save({{"model_ema", prefixed("module.", first, {{"n_averaged", Tensor::ones({})}})}});
  EXPECT_TRUE(loads(first));
  const StateDict extra = {{"criterion.weight", Tensor::ones({3})}};
  save({{"state_dict", prefixed("model.", first, extra)}});
  EXPECT_TRUE(loads(first));
  save({{"state_dict", prefixed("", first, extra)}});
  EXPECT_REFUSED(loads(first), "unexpected: criterion.weight");
  save({{"state_dict", prefixed("module.", first, second)}});
  EXPECT_REFUSED(loads(first), "unexpected: ", "(twice)");
}

TEST_F(ForeignWeights, AreChosenByTheKeyAfterTheFile) {
  save({{"model", first}, {"model_ema", second}});
  EXPECT_TRUE(loads(first));
  EXPECT_THAT(train::read_weights(file).notes,
              ElementsAre(AllOf(HasSubstr("under model in"), HasSubstr("also holds model_ema"))));
  EXPECT_TRUE(loads(second, ":model_ema"));
  EXPECT_REFUSED(loads(second, ":ema"), "no state dict or prefix ema", "also holds model_ema");

  save({{"model", first}, {"pair", prefixed("module.q.", first, prefixed("module.k.", second))}});
  EXPECT_REFUSED(loads(first, ":pair"), "one of k, q", file + ":pair:k");
  EXPECT_TRUE(loads(second, ":pair:k"));
  save_safetensors(file, {prefixed("q.", first, prefixed("k.", second))});
  EXPECT_TRUE(loads(first, ":q"));
}

TEST_F(ForeignWeights, CannotBeResumed) {
  save({{"model", first}});
  EXPECT_REFUSED(train::read_checkpoint_file(file), "cannot resume", "use --init-from");
}

TEST_F(ForeignWeights, AreToldFromFailedDownloads) {
  for (const auto& [bytes, cause] :
       NamedFiles{{"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"},
                  {std::string(error_page), "web page"},
                  {gzip("weights"), "gzip"},
                  {"", "only 0 bytes"}}) {
    write_file(file, bytes);
    EXPECT_REFUSED(train::read_weights(file), file, cause);
  }
}

TEST(ClassifierWeights, AreRecognisedBehindWrappers) {
  const StateDict plain = resnet20();
  const train::Weights lightning =
      unwrapped(prefixed("model._orig_mod.", plain, {{"criterion.weight", Tensor::ones({4})}}));
  EXPECT_EQ(names_of(lightning.tensors), names_of(plain));
  EXPECT_THAT(lightning.notes, ElementsAre(HasSubstr("1 tensor: criterion.weight")));
  EXPECT_EQ(vision::recognize(lightning.tensors).second.classes, 4);
  EXPECT_REFUSED(unwrapped(prefixed("student.", plain, prefixed("teacher.", plain))),
                 "one of student, teacher");

  const Tensor any = Tensor::ones({1});
  EXPECT_THAT(
      names_of(unwrapped({{"features.module.0.weight", any}, {"features.module.10.weight", any}})
                   .tensors),
      ElementsAre("features.0.weight", "features.10.weight"));
  EXPECT_REFUSED(unwrapped({{"resnet.embedder.embedder.convolution.weight", any}}), "transformers");
}

TEST(ClassifierWeights, MayHaveAHeadOfOneLayerOrNone) {
  const StateDict plain = resnet20();
  const StateDict head = {{"weight", plain.at("fc.weight")}, {"bias", plain.at("fc.bias")}};
  StateDict body = plain;
  std::erase_if(body, [](const auto& entry) { return entry.first.starts_with("fc."); });

  EXPECT_EQ(names_of(unwrapped(prefixed("fc.1.", head, body)).tensors), names_of(plain));
  EXPECT_REFUSED(unwrapped(prefixed("fc.0.", head, prefixed("fc.3.", head, body))),
                 "2 layers, fc.0 to fc.3");
  EXPECT_REFUSED(vision::recognize(unwrapped(prefixed("backbone.", body)).tensors),
                 "resnet20 without its head");
}

}  // namespace
}  // namespace lockstep::testing
