#include <gmock/gmock.h>

#include "lockstep/tensor/safetensors.h"

#include "apps/job.h"
#include "cluster/helpers.h"
#include "data/http_server.h"

namespace lockstep::testing {
namespace {

class SlowDownload : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(SharedMemory, SlowDownload, ::testing::Values("0", "1"));

TEST_P(SlowDownload, OutlastsTheTimeoutOfTheRanksThatWait) {
  const std::string weights = encode_safetensors({{{"weight", Tensor::arange(300'000)}}});
  const std::string path = "/owner/net/resolve/main/model.safetensors";
  HttpServer server;
  int requests = 0;
  server.serve(path, [&](const HttpRequest& request) {
    if (++requests == 2) return HttpReply::error(429, "Retry-After: 5");
    return HttpReply::range(weights, request).cut_after(1'000'000);
  });
  Workspace workspace(1, 1);
  workspace.environment = {{"HF_ENDPOINT", server.address()},
                           {"HF_HUB_OFFLINE", ""},
                           {"HF_TOKEN", ""},
                           {"HF_HUB_CACHE", workspace / "hub"},
                           {"XDG_CACHE_HOME", workspace / "cache"},
                           {"LOCKSTEP_SHARED_MEMORY", GetParam()}};
  // Two wait in a collective, and one for the lock.
  const std::string flags = "--dist-timeout 4 --threads 1 ";
  Job job(workspace, {flags, flags, flags + "--download", flags + "--download"}, own_task);
  job.expect_all_to_end(0, "");
  EXPECT_THAT(server.requests(), ::testing::SizeIs(4));
  EXPECT_TRUE(read_file(workspace / "cache/lockstep/models/owner/net/model.safetensors") ==
              weights);
}

}  // namespace
}  // namespace lockstep::testing
