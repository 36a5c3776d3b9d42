#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "lockstep/tensor/ops.h"

namespace lockstep {
namespace {

using Floats = std::vector<float>;

Tensor square() {
  return Tensor::from<float>({1, 2, 3, 4}, {2, 2});
}

TEST(Writes, AreSeenThroughEveryViewButNotInClones) {
  const Tensor x = square();
  const Tensor transposed = x.transpose(0, 1);
  const Tensor clone = x.clone();
  x.select(1, 0).fill(9);
  x.select(0, 1).mutable_data<float>()[1] = 7;
  EXPECT_EQ(x.to_vector(), Floats({9, 2, 9, 7}));
  EXPECT_EQ(transposed.to_vector(), Floats({9, 9, 2, 7}));
  EXPECT_EQ(clone.to_vector(), Floats({1, 2, 3, 4}));
}

TEST(Writes, LeaveTheGapsOfAViewAlone) {
  const Tensor x = Tensor::zeros({7});
  Tensor odd = x.slice(0, 1, 7, 2);
  odd.copy_from(Tensor::arange(3)) += 1;
  EXPECT_EQ(x.to_vector(), Floats({0, 1, 0, 2, 0, 3, 0}));
}

TEST(Writes, KeepTheTypeOfTheirTarget) {
  Tensor half = Tensor::ones({2}, {.dtype = DType::float16});
  half += Tensor::from<float>({0.5, 2});
  EXPECT_EQ(half.dtype(), DType::float16);
  EXPECT_EQ(half.to_vector(), Floats({1.5, 3}));

  Tensor counts = Tensor::from<int32_t>({1, 2});
  counts += Tensor::arange(2);
  counts *= 2;
  EXPECT_EQ(counts.dtype(), DType::int32);
  EXPECT_EQ(counts.to_vector(), Floats({2, 6}));
}

TEST(Version, GrowsWithEachKindOfWriteThroughAnyView) {
  const Tensor x = square();
  Tensor row = x.select(0, 1);
  const Tensor operand = Tensor::ones({2});
  uint64_t seen = x.version();
  const auto grew = [&](const auto& /*written*/) {
    return std::exchange(seen, x.version()) < x.version();
  };
  EXPECT_TRUE(grew(row.fill(1)));
  EXPECT_TRUE(grew(row.copy_from(operand)));
  EXPECT_TRUE(grew(row += operand));
  EXPECT_TRUE(grew(row -= 1));
  EXPECT_TRUE(grew(row *= operand));
  EXPECT_TRUE(grew(row /= 2));
  EXPECT_TRUE(grew(row.mutable_data<float>()));

  EXPECT_FALSE(grew(row.data<float>()));
  EXPECT_FALSE(grew(row.clone().copy_from(row)));
  EXPECT_FALSE(grew(matmul(x, row + 1).to_vector()));
}

TEST(Overlap, AShiftedCopyReadsTheOldValues) {
  for (const int64_t count : {5, 200'003}) {
    const Tensor original = Tensor::arange(count);
    for (const auto& [from, to] : {std::pair{0, 1}, {1, 0}}) {
      const auto window = [&](const Tensor& x, int64_t start) {
        return x.slice(0, start, start + count - 1);
      };
      const Tensor x = original.clone();
      window(x, to).copy_from(window(x, from));
      EXPECT_EQ(window(x, to).to_vector(), window(original, from).to_vector());
    }
  }
}

TEST(Overlap, AMatrixTakesItsOwnTranspose) {
  Tensor x = square();
  EXPECT_EQ(x.copy_from(x.transpose(0, 1)).to_vector(), Floats({1, 3, 2, 4}));
  EXPECT_EQ((x += x.transpose(0, 1)).to_vector(), Floats({2, 5, 5, 8}));
}

TEST(Overlap, AnUpdateMayBroadcastAPartOfItsTarget) {
  Tensor x = square();
  EXPECT_EQ((x -= x.select(0, 0)).to_vector(), Floats({0, 0, 2, 2}));
  Tensor y = Tensor::from<float>({2, 4, 6});
  EXPECT_EQ((y /= y.select(0, 0)).to_vector(), Floats({1, 2, 3}));
}

TEST(Overlap, ATensorMayBeItsOwnOperand) {
  Tensor x = square();
  const Tensor same = x;
  EXPECT_EQ(x.copy_from(same).to_vector(), Floats({1, 2, 3, 4}));
  EXPECT_EQ((x *= same).to_vector(), Floats({1, 4, 9, 16}));
}

}  // namespace
}  // namespace lockstep
