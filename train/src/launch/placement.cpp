#include "launch/placement.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <ctime>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"

namespace lockstep::train {
namespace {

using internal::reject;

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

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

/// Such as 20250131-235959-4242.
std::string unique_name() {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  return fmt::format("{}-{}", time.data(), getpid());
}

}  // namespace

Placement::Placement(const LaunchOptions& options)
    : first_rank_(checked_node_rank(options) * options.ranks),
      may_restart_(options.max_restarts > 0) {
  const bool is_alone = options.nodes == 1;
  int port = options.master_port.value_or(0);
  if (port == 0) port = is_alone ? reserve_port(port_reservation_) : port_from_environment();
  shared_ = {{"WORLD_SIZE", std::to_string(options.nodes * options.ranks)},
             {"LOCAL_WORLD_SIZE", std::to_string(options.ranks)},
             {"MASTER_ADDR", master_address(options)},
             {"MASTER_PORT", std::to_string(port)}};

  // Ranks advance together, so a core more for some of them would gain nothing.
  if (environment_variable("OMP_NUM_THREADS").empty()) {
    shared_["OMP_NUM_THREADS"] =
        std::to_string(std::max(1, cpu::available_cores() / options.ranks));
  }
  const std::string name = unique_name();
  if (may_restart_) shared_["LOCKSTEP_RUN_NAME"] = name;
  // The launchers of several machines do not talk, so they could not agree on a name.
  if (is_alone && environment_variable("LOCKSTEP_JOB").empty()) shared_["LOCKSTEP_JOB"] = name;
}

Variables Placement::variables_of(int local_rank, int restart) const {
  Variables variables = shared_;
  variables["RANK"] = std::to_string(first_rank_ + local_rank);
  variables["LOCAL_RANK"] = std::to_string(local_rank);
  if (may_restart_) variables["LOCKSTEP_RESTART"] = std::to_string(restart);
  return variables;
}

}  // namespace lockstep::train
