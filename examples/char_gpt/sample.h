#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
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

/// How many bytes the first character has in UTF-8, or 0 if it is broken or could steer a terminal.
inline size_t printable_size(std::string_view text) {
  const auto first = static_cast<uint8_t>(text.front());
  if (first < 0x80)
    return (first >= ' ' && first != 0x7f) || first == '\n' || first == '\t' ? 1 : 0;

  const size_t size = std::countl_one(first);
  if (size < 2 || size > std::min<size_t>(4, text.size())) return 0;
  uint32_t code = first & (0x7f >> size);
  for (const char next : text.substr(1, size - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // Below these lie more control characters, and longer spellings of shorter ones.
  constexpr std::array<uint32_t, 5> least_by_size = {0, 0, 0xa0, 0x800, 0x10000};
  const bool is_surrogate = 0xd800 <= code && code <= 0xdfff;
  return least_by_size[size] <= code && code <= 0x10ffff && !is_surrogate ? size : 0;
}

/// With a question mark for each byte that cannot be printed.
inline std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t size = printable_size(text);
    result += size > 0 ? text.substr(0, size) : "?";
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return result;
}

class PrintSample : public train::Callback {
 public:
  void on_end(train::Context& run, const train::Result& result) override {
    const train::Options& options = run.options();
    const auto length = options.get<int64_t>("sample-bytes");
    if (run.group().rank() != 0 || result.interrupt || length == 0) return;
    const std::string text =
        generate(run.model(), options.get<int64_t>("context"), length, Rng(options.seed));
    run.print("\nA sample of the model's text:\n\n" + printable(text) + "\n");
  }
};

}  // namespace char_gpt
