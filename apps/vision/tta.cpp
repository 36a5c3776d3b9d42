#include "vision/tta.h"

#include "lockstep/tensor/indexing.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::vision {
namespace {

/// A classifier's mean logits over six views: the picture, which counts twice, the picture moved by
/// one pixel each way along its diagonal, and the mirror images of those three.
class SixViews final : public nn::Module {
 public:
  explicit SixViews(nn::Module& classifier) : classifier_(classifier) {}

  Variable forward(const Variable& input) override {
    const Tensor& images = input.value();
    const Tensor padded = pad(images, {1, 1, 1, 1}, {.mode = PadMode::reflect});
    const auto shifted = [&](int64_t corner) {
      return padded.slice(2, corner, corner + images.size(2))
          .slice(3, corner, corner + images.size(3));
    };
    return (2 * with_mirror(images) + with_mirror(shifted(0)) + with_mirror(shifted(2))) / 8;
  }

 private:
  Tensor logits_of(const Tensor& images) {
    return classifier_(images.contiguous(Layout::channels_last)).value().to(DType::float32);
  }

  Tensor with_mirror(const Tensor& images) {
    return logits_of(images) + logits_of(flip(images, {3}));
  }

  nn::Module& classifier_;
};

}  // namespace

train::Task with_tta(train::Task task) {
  task.flags.push_back({.names = "tta",
                        .value = false,
                        .help = "At the end, also validate on six shifted and mirrored views",
                        .rules = {.resume = train::FlagRules::Resume::may_change},
                        .group = "Length"});
  const auto evaluate = [on_one_view = task.evaluate](nn::Module& model, const data::Batch& batch,
                                                      Rng& rng, const train::Options& options) {
    SixViews averaged(model);
    return on_one_view(averaged, batch, rng, options);
  };
  task.final_validations.push_back({"tta", evaluate});
  return task;
}

}  // namespace lockstep::vision
