#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

#include <gmock/gmock.h>

#include "lockstep/tensor/ops.h"

#include "dist/ranks.h"
#include "support/errors.h"
#include "transport/shared_region.h"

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
