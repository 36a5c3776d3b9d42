#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "lockstep/dist/init.h"

#include "rendezvous/store.h"

namespace lockstep::dist::internal {

struct Identity {
  int rank;
  int world_size;
  std::optional<int> local_rank;
  std::string job{};  ///< The same for the ranks of one job. Empty if nothing tells.
  std::string token{};
};

/// Fills in what the options leave open from a launcher's variables, and checks the result.
Identity resolve_identity(const InitOptions& options);

using RendezvousAddress = std::variant<HostAndPort, std::filesystem::path>;

RendezvousAddress parse_url(const std::string& url, int world_size);

std::optional<int> parse_integer(std::string_view text);

}  // namespace lockstep::dist::internal
