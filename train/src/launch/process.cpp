#include "launch/process.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <sstream>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lockstep/internal/check.h"

#include "launch/outcome.h"
#include "launch/signals.h"

namespace lockstep::train {
namespace {

/// Searches PATH as execvp() does. That one would hand a file that is no program to a shell.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* path = std::getenv("PATH");
  std::istringstream folders(path ? path : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const auto file = std::filesystem::path(folder) / name;
    if (access(file.c_str(), X_OK) == 0 && !std::filesystem::is_directory(file)) return file;
  }
  internal::reject("cannot start '{}': it is not in any folder of PATH", name);
}

/// Has the kernel kill the calling process's group once the far end of `lifeline` closes.
void die_with_parent(int lifeline) {
  fcntl(lifeline, F_SETOWN, -getpid());
  fcntl(lifeline, F_SETSIG, SIGKILL);
  fcntl(lifeline, F_SETFL, O_ASYNC);
  fcntl(lifeline, F_SETFD, 0);
  // For a program that closes the descriptors that it does not know. This reaches no descendant.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/// Returns only on failure, with the cause in errno.
void execute(const std::string& program, std::vector<std::string> command,
             const Variables& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> arguments(command.size() + 1, nullptr);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  execv(program.c_str(), arguments.data());
}

}  // namespace

int checked(int result, std::string_view action) {
  if (result < 0) internal::fail("cannot {}: {}", action, internal::last_system_error());
  return result;
}

Channel open_pipe() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "open a pipe");
  return {.reader = FileDescriptor(ends[0]), .writer = FileDescriptor(ends[1])};
}

std::string own_program() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

Process::Process(const std::vector<std::string>& command, const Variables& variables,
                 FileDescriptor out, FileDescriptor err) {
  const std::string program = find_program(command.front());
  const FileDescriptor nothing(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  Channel lifeline = open_pipe();
  Channel failure = open_pipe();  // A successful exec closes it without a word.

  pid_ = checked(fork(), "start a process");
  if (pid_ == 0) {
    // In its own session, the child gets Ctrl-C once, from us, and not from the terminal as well.
    setsid();
    die_with_parent(lifeline.reader.get());
    restore_default_signals();
    dup2(nothing.get(), STDIN_FILENO);
    dup2(out.get(), STDOUT_FILENO);
    dup2(err.get(), STDERR_FILENO);
    execute(program, command, variables);
    const int error = errno;
    [[maybe_unused]] const ssize_t sent = write(failure.writer.get(), &error, sizeof error);
    _exit(status_bad_input);
  }

  lifeline_ = std::move(lifeline.writer);
  failure.writer.close();
  if (int error = 0; read(failure.reader.get(), &error, sizeof error) > 0) {
    kill_and_reap();
    internal::reject("cannot start '{}': {}", program, std::strerror(error));
  }
}

void Process::signal_group(int signal) const {
  kill(-pid_, signal);
}

std::optional<Exit> Process::exit() const {
  // WNOWAIT leaves the zombie, so that no stranger can get the number of the group that we signal.
  siginfo_t info{};
  checked(waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT), "wait for a rank");
  if (info.si_pid == 0) return std::nullopt;
  if (info.si_code == CLD_EXITED) return Exit{.status = info.si_status};
  return Exit{.status = status_of_signal(info.si_status), .signal = info.si_status};
}

void Process::kill_and_reap() const {
  signal_group(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

}  // namespace lockstep::train
