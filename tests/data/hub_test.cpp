#include <cstdlib>

#include <gmock/gmock.h>

#include "lockstep/data/download.h"
#include "lockstep/tensor/safetensors.h"

#include "data/http_server.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

/// A hub on loopback, and empty caches.
class Hub : public ::testing::Test {
 protected:
  Hub() {
    for (const char* name :
         {"HF_TOKEN", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE"})
      unsetenv(name);
    setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
    setenv("HF_ENDPOINT", (server.address() + "/").c_str(), 1);
  }

  const TempFolder cache;
  HttpServer server;
  const std::string address = "/owner/net/resolve/main/model.safetensors";
  const std::string weights = encode_safetensors({{{"weight", Tensor::ones({3})}}});
};

TEST_F(Hub, FetchesOnceAndKeepsNothingBad) {
  EXPECT_REFUSED(data::download_weights("owner/net"), address, "404");
  server.serve(address, HttpReply::ok("<html>Please sign in to this network</html>"));
  EXPECT_REFUSED(data::download_weights("owner/net"), "not a safetensors file");
  server.serve(address, HttpReply::redirect("/storage"));
  server.serve("/storage", HttpReply::ok(weights));
  for (int run = 0; run < 2; ++run)
    EXPECT_EQ(read_file(data::download_weights("owner/net")), weights);
  EXPECT_THAT(server.requests(), SizeIs(4));
  EXPECT_REFUSED(data::download_weights("../net"), "expected a repository");
}

TEST_F(Hub, AloneGetsTheToken) {
  setenv("HF_TOKEN", " hf_secret\r\n", 1);
  std::vector<std::string> tokens;
  const auto noting_token = [&](const HttpReply& reply) {
    return [&tokens, reply](const HttpRequest& request) {
      tokens.push_back(request.header("Authorization"));
      return reply;
    };
  };
  HttpServer other;
  const std::string other_host =
      "http://localhost" + other.address().substr(other.address().rfind(':'));
  server.serve(address, noting_token(HttpReply::redirect("/renamed")));
  server.serve("/renamed", noting_token(HttpReply::redirect(other.address() + "/other-port")));
  other.serve("/other-port", noting_token(HttpReply::redirect(other_host + "/other-host")));
  other.serve("/other-host", noting_token(HttpReply::ok(weights)));
  std::filesystem::remove(data::download_weights("owner/net"));
  EXPECT_THAT(tokens, ElementsAre("Bearer hf_secret", "Bearer hf_secret", "", ""));

  tokens.clear();
  other.serve(address, noting_token(HttpReply::ok(weights)));
  data::download_weights("owner/net", {.mirror = other.address()});
  EXPECT_THAT(tokens, ElementsAre(""));
}

TEST_F(Hub, DoesNotJoinTwoVersionsOfAFile) {
  const std::string newer = encode_safetensors({{{"weight", Tensor::zeros({3})}}});
  bool is_first = true;
  server.serve(address, [&](const HttpRequest& request) {
    HttpReply reply = is_first ? HttpReply::ok(weights).cut_after(weights.size() - 4)
                               : HttpReply::range(newer, request);
    reply.bytes.insert(reply.bytes.find('\n') + 1, is_first ? "ETag: a\r\n" : "ETag: b\r\n");
    is_first = false;
    return reply;
  });
  EXPECT_EQ(
      read_file(data::download_weights("owner/net", {.stall_timeout = std::chrono::seconds(4)})),
      newer);
}

TEST_F(Hub, NamesTheTokenWhenItIsRefused) {
  server.serve(address, HttpReply::error(401));
  EXPECT_REFUSED(data::download_weights("owner/net"), "401", "HF_TOKEN");
}

TEST_F(Hub, UsesHuggingFacesCacheWithoutAskingTheServer) {
  setenv("HF_HOME", (cache / "elsewhere").c_str(), 1);
  setenv("HF_HUB_OFFLINE", "True", 1);
  EXPECT_REFUSED(data::download_weights("owner/net"), "HF_HUB_OFFLINE");
  const std::filesystem::path model = cache / "elsewhere/hub/models--owner--net";
  write_file(model / "refs/main", "abc123");
  write_file(model / "snapshots/abc123/model.safetensors", weights);
  EXPECT_EQ(data::download_weights("owner/net"), model / "snapshots/abc123/model.safetensors");
  EXPECT_THAT(server.requests(), IsEmpty());
}

}  // namespace
}  // namespace lockstep::testing
