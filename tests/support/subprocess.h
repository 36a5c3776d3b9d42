#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/temp_folder.h"

namespace lockstep::testing {

using Environment = std::map<std::string, std::string>;

/// How a process ended, and all that it printed.
struct Finished {
  int status = 0;  ///< The exit status, or 128 + the signal that killed it.
  std::string out;
  std::string err;

  std::string last_error_line() const {
    const std::string text = err.substr(0, err.find_last_not_of('\n') + 1);
    return text.substr(text.rfind('\n') + 1);
  }
};

/// A running program whose output is captured. It is killed at the end of the scope.
///
/// It inherits no variable that would make it a rank of the job that runs the tests.
class Subprocess {
 public:
  explicit Subprocess(std::vector<std::string> argv, const Environment& extra_environment = {})
      : name_(argv.at(0)) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (const auto& [fd, name] : {std::pair(STDOUT_FILENO, "out"), {STDERR_FILENO, "err"}}) {
      write_file(folder_ / name, "");  // Under qemu, spawning returns before the child opens it.
      posix_spawn_file_actions_addopen(&files, fd, (folder_ / name).c_str(), O_WRONLY | O_APPEND,
                                       0);
    }
    // A shell starts background jobs with SIGINT ignored, and children would inherit that.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

    std::vector<std::string> variables = environment_with(extra_environment);
    const int error = posix_spawnp(&pid_, name_.c_str(), &files, &attributes,
                                   pointers_to(argv).data(), pointers_to(variables).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) throw std::system_error(error, std::generic_category(), name_);
  }
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess() {
    if (status_) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }
  void signal(int number) const {
    if (!status_) kill(pid_, number);
  }

  /// The output so far.
  std::string out() const { return read_file(folder_ / "out"); }
  std::string err() const { return read_file(folder_ / "err"); }

  /// Throws, with the output so far, if the process outlasts `timeout`.
  Finished wait(std::chrono::milliseconds timeout = std::chrono::seconds(120)) {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!status_) {
      if (int status = 0; waitpid(pid_, &status, WNOHANG) == pid_) {
        status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      } else if (std::chrono::steady_clock::now() > deadline) {
        throw std::runtime_error(name_ + " did not end in time. It printed:\n" + out() + err());
      } else {
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
    }
    return {.status = *status_, .out = out(), .err = err()};
  }

 private:
  static std::vector<std::string> environment_with(const Environment& extra) {
    static constexpr std::array job_prefixes = {
        "RANK=",         "WORLD_SIZE=", "LOCAL_RANK=",   "LOCAL_WORLD_SIZE=",
        "MASTER_",       "OMP_",        "OMPI_",         "SLURM_",
        "TORCHELASTIC_", "GLOO_",       "PMIX_",         "PMI_",
        "MPI_LOCAL",     "MV2_",        "LOCKSTEP_JOB=", "LOCKSTEP_TOKEN="};
    std::vector<std::string> variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string variable = *entry;
      const bool of_job = std::ranges::any_of(
          job_prefixes, [&](const char* prefix) { return variable.starts_with(prefix); });
      if (!of_job && !extra.contains(variable.substr(0, variable.find('=')))) {
        variables.push_back(variable);
      }
    }
    for (const auto& [name, value] : extra) variables.emplace_back(name).append("=").append(value);
    return variables;
  }

  static std::vector<char*> pointers_to(std::vector<std::string>& strings) {
    std::vector<char*> pointers(strings.size() + 1, nullptr);
    std::ranges::transform(strings, pointers.begin(), [](std::string& s) { return s.data(); });
    return pointers;
  }

  TempFolder folder_;
  std::string name_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

inline Finished run(std::vector<std::string> argv, const Environment& extra_environment = {}) {
  return Subprocess(std::move(argv), extra_environment).wait();
}

inline sockaddr_in loopback_address(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

/// A loopback port that no other test gets. Its socket stays bound until the process ends, and as
/// it never listens, rank 0 can bind the port too.
inline int free_port() {
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) throw std::system_error(errno, std::generic_category(), "socket");
  sockaddr_in address = loopback_address(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  const bool bound = bind(probe, generic, size) == 0 && getsockname(probe, generic, &size) == 0;
  if (!bound) throw std::runtime_error("no free port on loopback");
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return ntohs(address.sin_port);
}

}  // namespace lockstep::testing
