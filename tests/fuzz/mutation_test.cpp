// A short run of the fuzz targets that needs no libFuzzer. scripts/fuzz makes the long one.

#include <gtest/gtest.h>

#include "lockstep/tensor/random.h"

#include "fuzz/targets.h"

namespace lockstep::testing {
namespace {

std::string mutated(std::string bytes, Rng& rng) {
  // Headers come first, so early places are the likeliest.
  const int64_t place = rng.below(1 + rng.below(std::ssize(bytes)));
  const auto byte = static_cast<char>(rng.next());
  switch (rng.below(5)) {
    case 0: return bytes.erase(place);
    case 1: return bytes.erase(place, 1 + rng.below(8));
    case 2: return bytes.insert(place, 1 + rng.below(8), byte);
    default: bytes[place] = byte; return bytes;
  }
}

TEST(Targets, TakeTheirSeedsAndSurviveMutations) {
  for (const FuzzTarget& target : fuzz_targets()) {
    SCOPED_TRACE(target.name);
    const std::vector<std::string> seeds = target.seeds();
    for (const std::string& seed : seeds) ASSERT_NO_THROW(target.parse(seed));

    constexpr int rounds = 2000;
    int taken = 0;
    Rng rng;
    for (int round = 0; round < rounds; ++round) {
      const std::string bytes = mutated(seeds[round % seeds.size()], rng);
      ASSERT_NO_THROW(taken += target.takes(bytes) ? 1 : 0) << "in round " << round;
    }
    EXPECT_GT(taken, 0);
    EXPECT_LT(taken, rounds);
  }
}

}  // namespace
}  // namespace lockstep::testing
