#include <algorithm>
#include <cstdlib>

#include "lockstep/autograd/indexing.h"

#include "ops/harness.h"
#include "support/errors.h"

namespace lockstep::testing {
namespace {

constexpr std::array pad_modes{PadMode::constant, PadMode::reflect, PadMode::replicate};

Array padded(Array x, const Sizes& widths, const PadOptions& options) {
  for (size_t pair = 0; pair < widths.size() / 2; ++pair) {
    const int dim = x.ndim() - 1 - static_cast<int>(pair);
    const int64_t last = x.sizes[dim] - 1;
    Arrays slices;
    for (int64_t at = -widths[2 * pair]; at <= last + widths[2 * pair + 1]; ++at) {
      const int64_t from = options.mode == PadMode::reflect ? last - std::abs(last - std::abs(at))
                                                            : std::clamp<int64_t>(at, 0, last);
      slices.push_back(reference::slice(x, dim, from, from + 1));
      if (options.mode == PadMode::constant && at != from) {
        std::ranges::fill(slices.back().values, options.value.real());
      }
    }
    x = reference::cat(slices, dim);
  }
  return x;
}

PadOptions pad_options(PadMode mode) {
  return {mode, mode == PadMode::constant ? 7 : 0};
}

TEST(Pad, MatchesTheReferenceWithItsGradient) {
  for_each_trial(48, [](Trial& trial) {
    const Array x = trial.uniform(trial.sizes(1));
    const PadOptions options = pad_options(pad_modes[trial.between(0, 2)]);
    Sizes widths(2 * trial.between(0, std::min(x.ndim(), 3)));
    for (size_t i = 0; i < widths.size(); ++i) {
      const int64_t size = x.sizes[x.ndim() - 1 - i / 2];
      const int64_t most = options.mode == PadMode::reflect ? std::min<int64_t>(size - 1, 3) : 3;
      widths[i] = trial.between(-(size - 1) / 2, most);
    }
    trial.check(both_forms([&](const auto& v) { return pad(v[0], widths, options); }), {x},
                [&](const Arrays& v) { return padded(v[0], widths, options); });
  });
}

TEST(Pad, TakesPicturesAndKeepsThemChannelsLast) {
  Trial trial(0);
  const Array x = trial.integers({2, 3, 4, 5}, 0, 255);
  const Tensor pictures = upload(x, DType::uint8).contiguous(Layout::channels_last);
  for (const PadMode mode : pad_modes) {
    const Tensor result = pad(pictures, {4, -1, 2, 3}, pad_options(mode));
    EXPECT_TRUE(is_exactly(result, padded(x, {4, -1, 2, 3}, pad_options(mode)), DType::uint8));
    EXPECT_TRUE(result.is_contiguous(Layout::channels_last));
  }
}

TEST(Pad, NamesWhatIsWrong) {
  const Tensor x = upload(Array::zeros({2, 3}));
  EXPECT_REFUSED(pad(x, {1, 1, 1}), "two widths for each of at most 2", "[1, 1, 1]");
  EXPECT_REFUSED(pad(x, {1, 1, 1, 1, 1, 1}), "two widths for each of at most 2");
  EXPECT_REFUSED(pad(x, {-2, -2}), "-2 and -2 do not fit dimension 1 of [2, 3]");
  EXPECT_REFUSED(pad(x, {std::numeric_limits<int64_t>::max(), 1}), "do not fit");
  EXPECT_REFUSED(pad(x, {0, 3}, {PadMode::reflect}), "less than dimension 1 of [2, 3], but is 3");
  EXPECT_REFUSED(pad(x.slice(1, 0, 0), {1, 0}, {PadMode::replicate}), "nothing to replicate");
  EXPECT_REFUSED(pad(x, {1, 1}, {PadMode::reflect, 2}), "only the constant mode takes a value");
}

}  // namespace
}  // namespace lockstep::testing
