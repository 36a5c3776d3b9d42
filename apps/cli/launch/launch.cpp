#include "launch/launch.h"

#include <algorithm>
#include <cstdlib>

#include <netinet/in.h>
#include <sys/socket.h>

#include "lockstep/tensor/cpu.h"

#include "launch/job.h"
#include "launch/posix.h"

namespace lockstep::cli {
namespace {

/// A free loopback port. While this socket is bound the kernel hands the port to nobody else, and
/// since it never listens, rank 0 can bind the port too with SO_REUSEADDR.
class ReservedPort {
 public:
  ReservedPort() : socket_(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), action)) {
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* address = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    checked(bind(socket_.get(), address, size), action);
    checked(getsockname(socket_.get(), address, &size), action);
    // Set after binding, or the kernel might pick a port that another launcher holds.
    const int on = 1;
    checked(setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), action);
  }

  int number() const { return ntohs(address_.sin_port); }

 private:
  static constexpr const char* action = "reserve a port on 127.0.0.1";

  FileDescriptor socket_;
  sockaddr_in address_{};
};

Variables variables_of(int rank, int ranks, int port) {
  Variables variables = {
      {"RANK", std::to_string(rank)},        {"LOCAL_RANK", std::to_string(rank)},
      {"WORLD_SIZE", std::to_string(ranks)}, {"LOCAL_WORLD_SIZE", std::to_string(ranks)},
      {"MASTER_ADDR", "127.0.0.1"},          {"MASTER_PORT", std::to_string(port)},
  };
  // Ranks advance together, so a core more for some of them would gain nothing.
  if (const char* chosen = std::getenv("OMP_NUM_THREADS"); chosen == nullptr || *chosen == '\0') {
    variables["OMP_NUM_THREADS"] = std::to_string(std::max(1, cpu::available_cores() / ranks));
  }
  return variables;
}

}  // namespace

Outcome launch(const LaunchOptions& options) {
  occupy_standard_descriptors();
  const ReservedPort port;
  Job job;
  for (int rank = 0; rank < options.ranks; ++rank) {
    job.start_rank(options.command, variables_of(rank, options.ranks, port.number()));
  }
  return job.run();
}

}  // namespace lockstep::cli
