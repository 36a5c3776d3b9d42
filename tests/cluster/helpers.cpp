#include "cluster/helpers.h"

#include <sstream>

namespace lockstep::testing {

Environment on_bad_machine(Environment variables) {
  variables.insert({{"LD_PRELOAD", BAD_MACHINE}, {"ASAN_OPTIONS", "verify_asan_link_order=0"}});
  return variables;
}

Arguments launched(const std::string& flags, const Arguments& command) {
  Arguments all = {Workspace(1, 1).command("", "lockstep").front(), "launch"};
  std::istringstream words(flags);
  for (std::string word; words >> word;) all.push_back(word);
  all.insert(all.end(), command.begin(), command.end());
  return all;
}

Arguments in_shell(const std::string& line, const Arguments& command) {
  Arguments all = {"bash", "-c", line, "bash"};
  all.insert(all.end(), command.begin(), command.end());
  return all;
}

bool eventually(const std::function<bool()>& condition) {
  for (int i = 0; i < 6000 && !condition(); ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return condition();
}

bool appears(const std::filesystem::path& file) {
  return eventually([&] { return exists(file); });
}

}  // namespace lockstep::testing
