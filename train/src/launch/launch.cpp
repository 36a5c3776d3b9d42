#include "launch/launch.h"

#include <algorithm>
#include <charconv>
#include <ctime>

#include <fmt/chrono.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/environment.h"
#include "lockstep/tensor/cpu.h"

#include "launch/job.h"
#include "process/affinity.h"

namespace lockstep::train {
namespace {

using internal::environment_variable;
using internal::reject;

/// Returns a free loopback port. While `holder` is bound the kernel hands the port to nobody else,
/// and since it never listens, rank 0 can bind the port too with SO_REUSEADDR.
int reserve_port(FileDescriptor& holder) {
  constexpr const char* action = "reserve a port on 127.0.0.1";
  holder = FileDescriptor(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), action));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  checked(bind(holder.get(), generic, size), action);
  checked(getsockname(holder.get(), generic, &size), action);
  // Set after binding, or the kernel might pick a port that another launcher holds.
  const int on = 1;
  checked(setsockopt(holder.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), action);
  return ntohs(address.sin_port);
}

int port_from_environment() {
  const std::string text = environment_variable("MASTER_PORT");
  if (text.empty()) return 29500;
  int port = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, port).ptr != end || port < 1 || port > 65535) {
    reject("MASTER_PORT must be from 1 to 65535, but is \"{}\"", text);
  }
  return port;
}

int checked_node_rank(const LaunchOptions& options) {
  if (options.nodes > 1 && !options.node_rank) {
    reject("--nnodes {} needs --node-rank: a different one of 0 to {} on each machine",
           options.nodes, options.nodes - 1);
  }
  const int node_rank = options.node_rank.value_or(0);
  if (node_rank >= options.nodes) {
    reject("--node-rank must be below --nnodes, which is {}, but is {}", options.nodes, node_rank);
  }
  return node_rank;
}

std::string master_address(const LaunchOptions& options) {
  if (options.master_address) {
    if (options.master_address->empty()) reject("--master-addr is empty");
    return *options.master_address;
  }
  // On one machine the environment may well be that of another job, and is not needed.
  if (options.nodes == 1) return "127.0.0.1";
  std::string address = environment_variable("MASTER_ADDR");
  if (address.empty()) {
    reject("--nnodes {} needs --master-addr or MASTER_ADDR: the address of node 0", options.nodes);
  }
  return address;
}

/// What all ranks of this machine are told, in every attempt.
Variables shared_variables(const LaunchOptions& options, FileDescriptor& port_reservation) {
  const bool is_alone = options.nodes == 1;
  int port = options.master_port.value_or(0);
  if (port == 0) port = is_alone ? reserve_port(port_reservation) : port_from_environment();
  Variables variables = {{"WORLD_SIZE", std::to_string(options.nodes * options.ranks)},
                         {"LOCAL_WORLD_SIZE", std::to_string(options.ranks)},
                         {"MASTER_ADDR", master_address(options)},
                         {"MASTER_PORT", std::to_string(port)}};

  // Ranks advance together, so a core more for some of them would gain nothing.
  if (environment_variable("OMP_NUM_THREADS").empty()) {
    variables["OMP_NUM_THREADS"] =
        std::to_string(std::max(1, cpu::available_cores() / options.ranks));
  }
  const std::time_t now = std::time(nullptr);
  const std::string name = fmt::format("{:%Y%m%d-%H%M%S}-{}", *std::localtime(&now), getpid());
  if (options.max_restarts > 0) variables["LOCKSTEP_RUN_NAME"] = name;
  // The launchers of several machines do not talk, so they could not agree on a name.
  if (is_alone && environment_variable("LOCKSTEP_JOB").empty()) variables["LOCKSTEP_JOB"] = name;
  return variables;
}

/// Adds where to look, if the ranks here only noticed that one on another machine had gone.
std::string with_node_hint(const std::string& cause, const LaunchOptions& options) {
  const std::optional<int> rank = lost_rank(cause);
  if (!rank || *rank >= options.nodes * options.ranks) return cause;
  const int node = *rank / options.ranks;
  if (node == options.node_rank.value_or(0)) return cause;
  return fmt::format("{} (for rank {}, see the output of node {})", cause, *rank, node);
}

}  // namespace

Outcome launch(const LaunchOptions& options) {
  internal::occupy_standard_descriptors();
  internal::allow_open_files(descriptors_per_rank * options.ranks);
  undo_openmp_binding();
  const int first_rank = checked_node_rank(options) * options.ranks;
  FileDescriptor port_reservation;
  Variables variables = shared_variables(options, port_reservation);
  // Ranks take up to five seconds to follow a dead one. A new rank must not meet an old one that
  // lingers on another machine.
  const std::chrono::seconds delay(
      options.restart_delay_seconds.value_or(options.nodes > 1 ? 5 : 0));
  const SignalQueue signals;  // One for all attempts, so that no signal falls between two.
  Job job(signals, std::chrono::seconds(options.stop_timeout_seconds));
  Outcome outcome;
  for (int restart = 0; restart <= options.max_restarts; ++restart) {
    if (restart > 0) {
      job.forget_ranks();
      job.say(fmt::format("restart {} of {}: {}", restart, options.max_restarts, outcome.cause));
      if (const auto interruption = job.pause(delay)) return *interruption;
    }
    if (options.max_restarts > 0) variables["LOCKSTEP_RESTART"] = std::to_string(restart);
    for (int rank = 0; rank < options.ranks; ++rank) {
      variables["RANK"] = std::to_string(first_rank + rank);
      variables["LOCAL_RANK"] = std::to_string(rank);
      variables[launched_rank_variable] = variables["RANK"] + "/" + variables["WORLD_SIZE"];
      job.start_rank(first_rank + rank, options.command, variables);
    }
    outcome = job.run_attempt(restart < options.max_restarts);
    outcome.cause = with_node_hint(outcome.cause, options);
    if (options.max_restarts == 0 || !job.deserves_restart()) return outcome;
  }
  outcome.cause = "no restart is left: " + outcome.cause;
  return outcome;
}

}  // namespace lockstep::train
