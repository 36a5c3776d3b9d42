// A small GPT that learns to predict the next byte of a text, and then writes some of its own:
//
//     char_gpt TEXT_FILE --max-steps 300

#include <algorithm>
#include <string>

#include <lockstep/nn/loss.h>
#include <lockstep/train/run.h>

#include "gpt.h"
#include "sample.h"
#include "text.h"

using namespace char_gpt;

namespace {

train::Data split_text(const train::Options& options) {
  const auto context = options.get<int64_t>("context");
  const Tensor text = read_text(options.data);
  const int64_t size = text.numel();
  if (size / 10 <= context) {
    throw InputError(options.data + " has " + std::to_string(size) + " bytes, but --context " +
                     std::to_string(context) + " needs " + std::to_string(10 * (context + 1)));
  }
  // The windows of a short text overlap, so that an epoch has some 20,000 of them.
  const int64_t cut = size - size / 10;
  const int64_t stride = std::clamp<int64_t>(cut / 20'000, 1, context);
  return {.train = windows(text.slice(0, 0, cut), context, stride),
          .validation = windows(text.slice(0, cut, size), context, context),
          .name = "text"};
}

void check_flags(train::Options& options) {
  if (options.data.empty()) throw InputError("name a text to train on: char_gpt TEXT_FILE");
  if (options.get<int64_t>("width") % options.get<int64_t>("heads") != 0) {
    throw InputError("--heads must divide --width");
  }
}

Gpt make_gpt(Rng& rng, const train::Options& options) {
  return {{.context = options.get<int64_t>("context"),
           .width = options.get<int64_t>("width"),
           .depth = options.get<int64_t>("depth"),
           .heads = options.get<int64_t>("heads")},
          rng};
}

/// For each window, the mean loss of its bytes, in nats. Each is predicted from those before it.
Variable next_byte_loss(nn::Module& model, const data::Batch& batch) {
  const Tensor& window = batch.tensors.at("window");
  const Tensor next = window.slice(1, 1, window.size(1));
  const Variable logits = model(window.slice(1, 0, -1)).reshape({-1, byte_values});
  const Variable losses =
      nn::cross_entropy(logits, next.flatten(), {.reduction = nn::Reduction::none});
  return mean(losses.reshape(next.shape()), {1});
}

}  // namespace

int main(int argc, char** argv) {
  const train::Task task{
      .name = "char_gpt",
      .description =
          "Trains a small GPT on the bytes of the file DATA, whose last tenth validates.",
      .data = split_text,
      .model = make_gpt,
      .loss = next_byte_loss,
      .capturable = true,
      .flags = {{"context", 64, "Bytes that the model sees at once", {1, 16384}},
                {"width", 64, "Features of each position", {1, 4096}},
                {"depth", 4, "Transformer blocks", {1, 128}},
                {"heads", 4, "Attention heads", {1, 128}},
                {"sample-bytes", 400, "Bytes to write at the end", {0, 1e5}, train::local_flag}},
      .configure = check_flags,
      .callbacks = {PrintSample()},
      .sample_noun = "windows",
      .defaults = {.data = "",
                   .optimizer = "adamw",
                   .lr = 3e-3,
                   .weight_decay = 0.1,
                   .lr_schedule = "constant",
                   .epochs = 1,
                   .batch_size = 32},
  };
  return train::run(task, argc, argv);
}
