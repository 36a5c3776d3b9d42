#include "rendezvous/settings.h"

#include <charconv>
#include <string_view>

#include "lockstep/dist/launcher.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/environment.h"

namespace lockstep::dist::internal {

using lockstep::internal::environment_variable;
using lockstep::internal::reject;

namespace {

constexpr int max_world_size = 4096;

/// A launcher's name for the job counts only if the launcher numbered the ranks. Ranks that the
/// user numbers may well come from several of its jobs.
std::string job_name(const InitOptions& options, const Launcher& launcher) {
  std::string job = environment_variable("LOCKSTEP_JOB");
  if (!job.empty() || options.rank) return job;
  for (const char* name : {launcher.job, launcher.step}) {
    const std::string part = environment_variable(name);
    job += job.empty() || part.empty() ? part : "." + part;
  }
  return job;
}

std::optional<int> given_or_from_environment(std::optional<int> given, const char* name) {
  return given ? given : number_in_variable(name);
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

HostAndPort address_from_environment(int world_size) {
  const std::string host = environment_variable("MASTER_ADDR");
  const std::string port = environment_variable("MASTER_PORT");
  if (host.empty() && spans_machines(world_size)) {
    reject(
        "the ranks are on several machines; name the one of rank 0 in MASTER_ADDR or --dist-url");
  }
  HostAndPort address{host.empty() ? "127.0.0.1" : without_brackets(host),
                      port.empty() ? 29500 : parse_port(port, "MASTER_PORT")};
  // torchrun's own store has that port. Ours is not the next one, which users give to their next
  // job, and it is below those that the system hands out.
  if (environment_variable("TORCHELASTIC_USE_AGENT_STORE") == "True") {
    address.port = 20000 + address.port % 9000;
  }
  // On one machine torchrun may put in the host name, and the user has not asked for a network.
  if (!environment_variable("TORCHELASTIC_RUN_ID").empty() &&
      environment_variable("LOCAL_WORLD_SIZE") == std::to_string(world_size)) {
    address.host = "127.0.0.1";
  }
  return address;
}

}  // namespace

std::optional<int> parse_integer(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

Identity resolve_identity(const InitOptions& options) {
  Launcher names = find_launcher();
  if (is_outside_srun()) {
    // The script may itself start and number a process for each task.
    names.local_rank = "";
    if (!options.rank && !options.world_size) names.rank = names.world_size = "";
  }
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
  Identity identity{rank.value_or(0), size, local_rank, job_name(options, names),
                    options.token.empty() ? environment_variable("LOCKSTEP_TOKEN") : options.token};
  if (identity.rank < 0 || identity.rank >= size) {
    reject("there is no rank {} when the world size is {}; ranks go from 0 to {}", identity.rank,
           size, size - 1);
  }
  if (local_rank && *local_rank < 0) reject("the local rank cannot be {}", *local_rank);
  return identity;
}

RendezvousAddress parse_url(const std::string& url, int world_size) {
  if (url == "env://") return address_from_environment(world_size);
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
