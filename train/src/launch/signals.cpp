#include "launch/signals.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

namespace lockstep::train {
namespace {

// The C library has these names only from glibc 2.32 on.
constexpr auto signal_names = std::to_array<std::pair<int, std::string_view>>({
    {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},       {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
    {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"},     {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
    {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"},     {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
    {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"},     {SIGTERM, "SIGTERM"}, {SIGSTKFLT, "SIGSTKFLT"},
    {SIGCHLD, "SIGCHLD"}, {SIGCONT, "SIGCONT"},     {SIGSTOP, "SIGSTOP"}, {SIGTSTP, "SIGTSTP"},
    {SIGTTIN, "SIGTTIN"}, {SIGTTOU, "SIGTTOU"},     {SIGURG, "SIGURG"},   {SIGXCPU, "SIGXCPU"},
    {SIGXFSZ, "SIGXFSZ"}, {SIGVTALRM, "SIGVTALRM"}, {SIGPROF, "SIGPROF"}, {SIGWINCH, "SIGWINCH"},
    {SIGPOLL, "SIGPOLL"}, {SIGPWR, "SIGPWR"},       {SIGSYS, "SIGSYS"},
});

constexpr std::array always_queued = {SIGINT,  SIGTERM, SIGQUIT, SIGUSR1,
                                      SIGUSR2, SIGTSTP, SIGCHLD, SIGWINCH};

std::atomic<int> queue_writer = -1;

// A signalfd would miss the signals that go to a thread which does not block them.
void queue_signal(int signal) {
  const int earlier_error = errno;
  [[maybe_unused]] const ssize_t written = write(queue_writer, &signal, sizeof signal);
  errno = earlier_error;
}

bool started_under_nohup = false;

void note_nohup() {
  struct sigaction action{};
  started_under_nohup = sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

// The loader calls these before any library's constructors.
[[gnu::used, gnu::section(".preinit_array")]] void (*before_libraries)() = note_nohup;

}  // namespace

bool keep_ignoring_hang_up() {
  if (started_under_nohup) std::signal(SIGHUP, SIG_IGN);
  return started_under_nohup;
}

std::string_view signal_name(int number) {
  for (const auto& [signal, name] : signal_names) {
    if (signal == number) return name;
  }
  return {};
}

SignalQueue::SignalQueue() : queue_(open_pipe()) {
  for (const int end : {queue_.reader.get(), queue_.writer.get()}) {
    checked(fcntl(end, F_SETFL, O_NONBLOCK), "watch signals");
  }
  queue_writer = queue_.writer.get();
  struct sigaction action{};
  action.sa_handler = queue_signal;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);  // Or a later signal might interrupt the handler, and queue first.
  for (const int signal : always_queued) sigaction(signal, &action, &earlier_actions_[signal]);
  // Under nohup, the job is meant to outlive its terminal.
  if (!keep_ignoring_hang_up()) sigaction(SIGHUP, &action, &earlier_actions_[SIGHUP]);
  std::signal(SIGPIPE, SIG_IGN);
  // Our parent may have left some blocked.
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

SignalQueue::~SignalQueue() {
  for (const auto& [signal, action] : earlier_actions_) sigaction(signal, &action, nullptr);
  queue_writer = -1;
}

std::optional<int> SignalQueue::next() const {
  int signal = 0;
  if (read(descriptor(), &signal, sizeof signal) <= 0) return std::nullopt;
  return signal;
}

void restore_default_signals() {
  for (const int signal : always_queued) std::signal(signal, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
}

std::string describe_signal(int signal) {
  const std::string_view name = signal_name(signal);
  if (name.empty()) return fmt::format("signal {}", signal);
  return fmt::format("signal {} ({})", signal, name);
}

}  // namespace lockstep::train
