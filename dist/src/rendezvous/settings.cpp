#include "rendezvous/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "lockstep/internal/check.h"

namespace lockstep::dist::internal {

using lockstep::internal::reject;

namespace {

constexpr int max_world_size = 4096;

struct LauncherVariables {
  const char* rank;
  const char* world_size;
  const char* local_rank;
};

/// In order of precedence: torchrun and mpirun may themselves run under Slurm.
constexpr std::array<LauncherVariables, 3> launchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"},
}};

std::optional<int> parse_integer(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<int> given_or_from_environment(std::optional<int> given, const char* name) {
  const std::string text = environment_variable(name);
  if (given || text.empty()) return given;
  const auto value = parse_integer(text);
  if (!value) reject("the variable {} must be a whole number, but is \"{}\"", name, text);
  return value;
}

int parse_port(std::string_view text, std::string_view source) {
  const int port = parse_integer(text).value_or(0);
  if (port < 1 || port > 65535) {
    reject("{}: the port must be from 1 to 65535, but is \"{}\"", source, text);
  }
  return port;
}

std::string without_brackets(std::string_view host) {
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  return std::string(has_brackets ? host.substr(1, host.size() - 2) : host);
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Identity resolve_identity(const InitOptions& options) {
  const auto* found = std::ranges::find_if(launchers, [](const LauncherVariables& launcher) {
    return !(environment_variable(launcher.rank) + environment_variable(launcher.world_size))
                .empty();
  });
  const LauncherVariables& names = found == launchers.end() ? launchers.front() : *found;
  const auto rank = given_or_from_environment(options.rank, names.rank);
  const int size = given_or_from_environment(options.world_size, names.world_size).value_or(1);
  const auto local_rank = given_or_from_environment(options.local_rank, names.local_rank);

  if (size < 1 || size > max_world_size) {
    reject("the world size must be from 1 to {}, but is {}", max_world_size, size);
  }
  if (size > 1 && !rank) {
    reject(
        "the world size is {}, but this process has no rank; give each one --rank or RANK, or "
        "start them with `lockstep launch -n {}`",
        size, size);
  }
  const Identity identity{rank.value_or(0), size, local_rank};
  if (identity.rank < 0 || identity.rank >= size) {
    reject("there is no rank {} when the world size is {}; ranks go from 0 to {}", identity.rank,
           size, size - 1);
  }
  if (local_rank && *local_rank < 0) reject("the local rank cannot be {}", *local_rank);
  return identity;
}

MeetingPlace parse_url(const std::string& url) {
  if (url == "env://") {
    const std::string host = environment_variable("MASTER_ADDR");
    const std::string port = environment_variable("MASTER_PORT");
    return HostAndPort{host.empty() ? "127.0.0.1" : without_brackets(host),
                       port.empty() ? 29500 : parse_port(port, "MASTER_PORT")};
  }
  if (constexpr std::string_view scheme = "file://"; url.starts_with(scheme) && url != scheme) {
    return std::filesystem::path(url.substr(scheme.size()));
  }
  constexpr std::string_view scheme = "tcp://";
  const size_t colon = url.rfind(':');
  if (!url.starts_with(scheme) || colon <= scheme.size()) {
    reject("the rendezvous URL \"{}\" is none of tcp://HOST:PORT, file://PATH and env://", url);
  }
  const std::string_view text = url;
  const std::string_view port = text.substr(colon + 1, text.find_last_not_of('/') - colon);
  return HostAndPort{without_brackets(text.substr(scheme.size(), colon - scheme.size())),
                     parse_port(port, url)};
}

}  // namespace lockstep::dist::internal
