#include <gmock/gmock.h>

#include "lockstep/tensor/safetensors.h"

#include "apps/job.h"
#include "cluster/helpers.h"
#include "data/http_server.h"

namespace lockstep::testing {
namespace {

/// A hub that cuts each reply short, and once asks to wait for longer than the ranks' timeout.
class SlowHub : public ::testing::Test {
 protected:
  SlowHub() {
    server.serve("/owner/net/resolve/main/model.safetensors", [this](const HttpRequest& request) {
      if (++requests == 2) return HttpReply::error(429, "Retry-After: 6");
      return HttpReply::range(weights, request).cut_after(1'000'000);
    });
    workspace.environment = {{"HF_ENDPOINT", server.address()},
                             {"HF_HUB_OFFLINE", ""},
                             {"HF_TOKEN", ""},
                             {"HF_HUB_CACHE", workspace / "hub"},
                             {"XDG_CACHE_HOME", workspace / "cache"}};
  }

  void train(std::vector<std::string> flags_by_rank) {
    for (std::string& flags : flags_by_rank) flags += " --dist-timeout 5 --threads 1";
    Job(workspace, flags_by_rank, own_task).expect_all_to_end(0, ::testing::_);
    EXPECT_TRUE(read_file(workspace / "cache/lockstep/models/owner/net/model.safetensors") ==
                weights);
  }

  const std::string weights = encode_safetensors({{{"weight", Tensor::arange(300'000)}}});
  int requests = 0;
  HttpServer server;
  Workspace workspace{1, 1};
};

TEST_F(SlowHub, OutlastsTheTimeoutInACollectiveAndAtTheLock) {
  train({"", "", "--download", "--download"});
  EXPECT_THAT(server.requests(), ::testing::SizeIs(4));
}

TEST_F(SlowHub, OutlastsTheTimeoutOverTcp) {
  workspace.environment["LOCKSTEP_SHARED_MEMORY"] = "0";
  train({"", "", "", "--download"});
}

TEST_F(SlowHub, DoesNotHideARankThatFreezesWithTheLock) {
  Job job(workspace, {"--download --dist-timeout 3", "--download --dist-timeout 3"}, own_task);
  const auto holds_lock = [&](int rank) {
    return job[rank].err().find("trying") != std::string::npos;
  };
  ASSERT_TRUE(eventually([&] { return holds_lock(0) || holds_lock(1); }));
  const int holder = holds_lock(0) ? 0 : 1;
  job[holder].signal(SIGSTOP);
  const Finished waiter = job[1 - holder].wait();
  EXPECT_EQ(waiter.status, 1);
  EXPECT_THAT(waiter.last_error_line(),
              ::testing::HasSubstr("(silent: frozen or cut off) during a download"));
}

TEST_F(SlowHub, IsNoHungFileIfASampleWaitsForIt) {
  train({"", "--sample-download -j 2"});
}

TEST_F(SlowHub, ServesAllRanksWhereThereAreNoLocks) {
  workspace.environment.merge(on_bad_machine({{"NO_LOCKS", "1"}}));
  train({"--download", "--download", "--sample-download", "--download"});
  EXPECT_THAT(server.requests(), ::testing::SizeIs(::testing::Gt(4)));
}

}  // namespace
}  // namespace lockstep::testing
