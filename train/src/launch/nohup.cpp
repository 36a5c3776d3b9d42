#include "launch/nohup.h"

#include <csignal>

namespace lockstep::train {
namespace {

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

}  // namespace lockstep::train
