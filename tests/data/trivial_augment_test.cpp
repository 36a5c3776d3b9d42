#include "transforms/trivial_augment.h"

#include <array>
#include <map>

#include <gmock/gmock.h>

#include "lockstep/data/augmentation.h"
#include "lockstep/tensor/ops.h"

namespace lockstep::data {
namespace {

Tensor pattern(int64_t channels) {
  std::vector<uint8_t> values(channels * 37 * 40);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = 20 + (i * i * 7 + i * 13) % 211;
  return Tensor::from(values, {channels, 37, 40});
}

int64_t checksum(const Tensor& picture) {
  int64_t total = 0;
  for (int64_t i = 0; const int64_t value : picture.to_vector<int64_t>())
    total += value * (i++ % 251 + 1);
  return total;
}

TEST(TrivialAugment, EachOperationGivesTorchvisionsPixels) {
  // Of torchvision's results on Pillow pictures: RGB at the bins -7 and 23, and grey at 13.
  constexpr std::array<std::array<int64_t, 3>, picture_ops> expected = {{
      {65818552, 65818552, 21877408},
      {58548183, 42118682, 17030813},
      {58238930, 38042110, 16031060},
      {54361389, 26354499, 14612796},
      {52353523, 23955006, 14296986},
      {55504273, 58996463, 18334336},
      {50331028, 100912838, 29687798},
      {65516837, 65812737, 21877408},
      {65546020, 65658343, 21871448},
      {65575704, 65796520, 21896635},
      {65550402, 56804096, 21262896},
      {52161022, 54849339, 13949374},
      {66560845, 66560845, 22127216},
      {79640279, 79640279, 26517124},
  }};
  const Tensor channels_last = pattern(3).permute({1, 2, 0}).contiguous().permute({2, 0, 1});
  for (int number = 0; number < picture_ops; ++number) {
    const auto op = static_cast<PictureOp>(number);
    const std::array found = {checksum(apply_picture_op(pattern(3), op, -7)),
                              checksum(apply_picture_op(channels_last, op, 23)),
                              checksum(apply_picture_op(pattern(1), op, 13))};
    EXPECT_EQ(found, expected[number]) << number;
  }
  EXPECT_EQ(checksum(channels_last), checksum(pattern(3)));
}

TEST(TrivialAugment, TakesTinyAndFlatPictures) {
  for (const Shape& shape : {Shape{1, 1, 1}, Shape{3, 2, 1}, Shape{3, 1, 5}}) {
    const Tensor flat = Tensor::full(shape, 9, {.dtype = DType::uint8});
    for (int op = 0; op < picture_ops; ++op) {
      for (const int bin : {-strongest_bin, 0, strongest_bin})
        EXPECT_EQ(apply_picture_op(flat, static_cast<PictureOp>(op), bin).shape(), shape);
    }
    for (const PictureOp op : {PictureOp::color, PictureOp::contrast, PictureOp::sharpness,
                               PictureOp::auto_contrast, PictureOp::equalize})
      EXPECT_EQ(apply_picture_op(flat, op, strongest_bin).to_vector(), flat.to_vector());
  }
}

TEST(TrivialAugment, ChoosesOperationsAndDirectionsEvenly) {
  const Tensor picture = pattern(3).slice(1, 0, 6).slice(2, 0, 6);
  std::map<int64_t, double> expected;
  for (int op = 0; op < picture_ops; ++op) {
    for (int bin = -strongest_bin; bin <= strongest_bin; ++bin) {
      expected[checksum(apply_picture_op(picture, static_cast<PictureOp>(op), bin))] +=
          bin == 0 ? 8 : 4;
    }
  }
  const Transform transform = trivial_augment_wide();
  std::map<int64_t, double> found;
  Rng rng(1);
  for (int draw = 0; draw < 8 * (strongest_bin + 1) * picture_ops; ++draw)
    ++found[checksum(transform(picture, rng))];

  double chi_squared = 0;
  for (const auto& [outcome, count] : expected)
    chi_squared += (found[outcome] - count) * (found[outcome] - count) / count;
  EXPECT_EQ(found.size(), expected.size());
  EXPECT_LT(chi_squared, 1.2 * static_cast<double>(expected.size()));
}

TEST(TrivialAugment, RefusesOtherChannels) {
  Rng rng;
  EXPECT_THAT([&] { trivial_augment_wide()(pattern(4), rng); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("grey or RGB")));
}

}  // namespace
}  // namespace lockstep::data
