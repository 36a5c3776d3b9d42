#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <lockstep/tensor/ops.h>
#include <lockstep/train/callback.h>

namespace char_gpt {

using namespace lockstep;

/// Lets the model write `length` bytes, as if after a line break.
inline std::string generate(nn::Module& model, int64_t context, int64_t length, Rng rng) {
  constexpr double temperature = 0.8;  // Below 1, likely bytes become more likely still.
  const NoGrad no_grad;
  const Device device = model.parameters().front().value().device();
  std::vector<uint8_t> text = {'\n'};
  while (std::ssize(text) <= length) {
    const Tensor recent = Tensor::from(text).slice(0, -context, std::ssize(text));
    const Tensor logits = model(recent.unsqueeze(0).to(device)).value().select(1, -1);
    // With this noise, Gumbel's, the largest logit is a draw from their softmax.
    const Tensor noise = -log(-log(rand(logits.shape(), rng, {.device = device})));
    text.push_back(argmax(logits / temperature + noise, 1).item<uint8_t>());
  }
  return {text.begin() + 1, text.end()};
}

class PrintSample : public train::Callback {
 public:
  void on_end(train::Context& run, const train::Result& result) override {
    const train::Options& options = run.options();
    const auto length = options.get<int64_t>("sample-bytes");
    if (run.group().rank() != 0 || result.interrupt || length == 0) return;
    std::string text =
        generate(run.model(), options.get<int64_t>("context"), length, Rng(options.seed));
    std::erase(text, '\r');  // Of Windows line ends, which print() would show as escapes.
    run.print("\nA sample of the model's text:\n\n" + text + "\n");
  }
};

}  // namespace char_gpt
