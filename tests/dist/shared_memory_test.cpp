#include <chrono>
#include <cstdlib>
#include <fstream>
#include <latch>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"
#include "lockstep/tensor/random.h"

#include "dist/ranks.h"
#include "support/errors.h"
#include "transport/shared_region.h"
#include "tree.h"

namespace lockstep::dist {
namespace {

using ::testing::HasSubstr;

bool maps_shared_memory() {
  std::ostringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  return maps.str().find("/memfd:lockstep-") != std::string::npos;
}

class SharedMemory : public ::testing::Test {
 protected:
  static void set_variable(const char* value) { setenv("LOCKSTEP_SHARED_MEMORY", value, 1); }
  void TearDown() override { unsetenv("LOCKSTEP_SHARED_MEMORY"); }
};

TEST_F(SharedMemory, CarriesMessagesLongerThanItsQueuesUnlessItIsTurnedOff) {
  for (const bool is_on : {true, false}) {
    set_variable(is_on ? "" : "0");
    testing::on_ranks(3, [&](ProcessGroup& group) {
      EXPECT_EQ(maps_shared_memory(), is_on);
      for (const int64_t count : {1, 1'000'003, 77'777}) {
        const Tensor total = Tensor::arange(count) * (group.rank() + 1);
        group.all_reduce(total).wait();
        EXPECT_EQ(max(abs(total - Tensor::arange(count) * 6)).item(), 0);
      }
    });
    EXPECT_FALSE(maps_shared_memory());
  }
}

TEST_F(SharedMemory, GivesTheBitsOfTcpOverSeveralRoundsWithSeveralTermsOnARank) {
  const auto average = [](const char* setting, int ranks, int virtual_ranks, DType dtype) {
    set_variable(setting);
    std::vector<std::vector<float>> results(ranks);
    testing::on_ranks(ranks, [&](ProcessGroup& group) {
      Rng rng(group.rank());
      const auto term = [&] { return randn({1'600'003}, rng).to(dtype); };
      Operation operation{.kind = Operation::Kind::all_reduce,
                          .tensor = term(),
                          .reduce_op = ReduceOp::average,
                          .virtual_ranks = virtual_ranks};
      const auto own = internal::virtual_ranks_of(group.rank(), ranks, virtual_ranks);
      for (size_t i = 1; i < internal::subtrees_in(own, virtual_ranks).size(); ++i)
        operation.earlier_terms.push_back(term());
      group.start(operation).wait();
      results[group.rank()] = operation.tensor.to_vector();
    });
    return results;
  };
  for (const auto& [ranks, virtual_ranks, dtype] :
       {std::tuple(2, 2, DType::float32), {2, 7, DType::bfloat16}, {3, 11, DType::float32}}) {
    EXPECT_TRUE(average("1", ranks, virtual_ranks, dtype) ==
                average("0", ranks, virtual_ranks, dtype))
        << virtual_ranks << " on " << ranks;
  }
}

TEST_F(SharedMemory, NamesARankThatStaysAwayFromALargeAllReduce) {
  std::latch have_failed(2);
  const auto body = [&](ProcessGroup& group) {
    if (group.rank() == 1) return have_failed.wait();
    EXPECT_THAT(testing::error_from([&] { group.all_reduce(Tensor::ones({1'000'000})).wait(); }),
                HasSubstr("timed out after 2 s waiting for rank 1"));
    have_failed.count_down();
  };
  testing::on_ranks(3, body, {.timeout = std::chrono::seconds(2)});
}

TEST_F(SharedMemory, RefusesAnotherSetting) {
  set_variable("no");
  EXPECT_THAT(
      testing::error_from([] {
        init_process_group({.rank = 0, .world_size = 2, .url = testing::free_loopback_url()});
      }),
      HasSubstr("LOCKSTEP_SHARED_MEMORY must be 0 or 1"));
}

TEST_F(SharedMemory, OpensNoOtherFileThatHasTheSameNumbers) {
  const auto region = internal::SharedRegion::create(100);
  ASSERT_NE(region, nullptr);
  region->data()[99] = std::byte{7};
  EXPECT_EQ(internal::SharedRegion::open(region->address(), 100)->data()[99], std::byte{7});
  internal::SharedRegion::Address elsewhere = region->address();
  ++elsewhere.random_name;
  EXPECT_EQ(internal::SharedRegion::open(elsewhere, 100), nullptr);
}

}  // namespace
}  // namespace lockstep::dist
