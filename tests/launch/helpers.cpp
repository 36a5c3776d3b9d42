#include "helpers.h"

#include <sstream>

namespace lockstep::testing {

std::vector<std::string> launch_script(int ranks, const std::string& script,
                                       const std::vector<std::string>& flags) {
  std::vector<std::string> argv = {lockstep_program, "launch", "-n", std::to_string(ranks)};
  argv.insert(argv.end(), flags.begin(), flags.end());
  argv.insert(argv.end(), {"--", "sh", "-c", script});
  return argv;
}

std::vector<std::string> in_shell(const std::string& line, std::vector<std::string> argv) {
  argv.insert(argv.begin(), {"sh", "-c", line, "sh"});
  return argv;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

std::vector<pid_t> await_pids(const std::function<std::string()>& output, size_t count) {
  std::vector<pid_t> pids;
  const auto all_are_there = [&] {
    pids.clear();
    const std::string text = output();
    for (const std::string& line : lines_of(text.substr(0, text.rfind('\n') + 1))) {
      const size_t start = line.find("pids ");
      if (start == std::string::npos) continue;
      std::istringstream numbers(line.substr(start + 5));
      for (pid_t pid = 0; numbers >> pid;) pids.push_back(pid);
    }
    return pids.size() >= count;
  };
  if (!eventually(all_are_there)) throw std::runtime_error("too few pids in: " + output());
  return pids;
}

char state_of(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat);
  return stat.empty() ? 'Z' : stat.at(stat.rfind(')') + 2);
}

bool all_end(const std::vector<pid_t>& pids) {
  return eventually(
      [&] { return std::ranges::all_of(pids, [](pid_t pid) { return state_of(pid) == 'Z'; }); });
}

}  // namespace lockstep::testing
