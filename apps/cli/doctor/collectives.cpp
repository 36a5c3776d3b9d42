#include "doctor/collectives.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <list>
#include <thread>

#include <fcntl.h>

#include "lockstep/internal/check.h"

#include "launch/process.h"

namespace lockstep::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

struct Trial {
  const char* backend;
  std::string ranks_in_words;
  int ranks = 2;
  std::vector<std::string> flags{};
  bool as_separate_hosts = false;  ///< NCCL refuses two ranks on one GPU of one host.
  const char* advice;
};

class ScratchFolder {
 public:
  ScratchFolder() : path_(fs::temp_directory_path() / "lockstep-doctor-XXXXXX") {
    internal::require(mkdtemp(path_.data()) != nullptr, "cannot create {}: {}", path_,
                      internal::last_system_error());
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string log_of(int rank) const { return fmt::format("{}/{}.log", path_, rank); }

 private:
  std::string path_;
};

internal::FileDescriptor open_log(const std::string& path) {
  return internal::FileDescriptor(train::checked(
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), "open a log"));
}

std::string last_line_of(const std::string& path) {
  std::ifstream file(path);
  std::string last;
  for (std::string line; std::getline(file, line);) last = line;
  constexpr std::string_view prefix = "lockstep: ";
  return last.starts_with(prefix) ? last.substr(prefix.size()) : last;
}

train::Variables variables_of(int rank, const Trial& trial) {
  train::Variables variables = {{"RANK", std::to_string(rank)},
                                {"LOCAL_RANK", std::to_string(rank)},
                                {"WORLD_SIZE", std::to_string(trial.ranks)},
                                {"GLOO_SOCKET_IFNAME", ""},
                                {"NCCL_SOCKET_IFNAME", "lo"}};
  if (trial.as_separate_hosts) {
    variables.insert({{"NCCL_HOSTID", fmt::format("lockstep-{}", rank)},
                      {"NCCL_NET", "Socket"},
                      {"NCCL_IB_DISABLE", "1"},
                      {"NCCL_P2P_DISABLE", "1"},
                      {"NCCL_SHM_DISABLE", "1"},
                      {"NCCL_NVLS_ENABLE", "0"}});
  }
  return variables;
}

/// Throws with the last words of the first rank that fails.
void run_ranks(const Trial& trial) {
  const ScratchFolder folder;
  std::vector<std::string> command = {fs::read_symlink("/proc/self/exe"), "doctor-rank",
                                      folder.path()};
  command.insert(command.end(), trial.flags.begin(), trial.flags.end());
  std::list<train::Process> ranks;
  for (int rank = 0; rank < trial.ranks; ++rank) {
    ranks.emplace_back(command, variables_of(rank, trial), open_log("/dev/null"),
                       open_log(folder.log_of(rank)));
  }

  const auto time_limit = trial.as_separate_hosts ? 20s : 60s;
  const auto deadline = std::chrono::steady_clock::now() + time_limit;
  for (bool is_running = true; is_running; std::this_thread::sleep_for(5ms)) {
    internal::require(std::chrono::steady_clock::now() < deadline, "no end after {} s",
                      time_limit.count());
    is_running = false;
    for (int rank = 0; const train::Process& process : ranks) {
      const std::optional<train::Exit> exit = process.exit();
      if (exit && exit->status != 0) {
        internal::fail("rank {} ended with status {}: {}", rank, exit->status,
                       last_line_of(folder.log_of(rank)));
      }
      is_running = is_running || !exit;
      ++rank;
    }
  }
}

void check(const Trial& trial, Findings& findings) {
  try {
    run_ranks(trial);
    Findings::pass(trial.backend, "all_reduce, broadcast and all_gather, " + trial.ranks_in_words);
  } catch (const std::exception& error) {
    const std::string text = trial.ranks_in_words + ": " + error.what();
    if (trial.as_separate_hosts) return findings.warn(trial.backend, text, trial.advice);
    findings.fail(trial.backend, text, trial.advice);
  }
}

}  // namespace

void check_collectives(int gpus, bool has_nccl, Findings& findings) {
  check({.backend = "Gloo",
         .ranks_in_words = "3 ranks on the CPU",
         .ranks = 3,
         .advice = "Ranks cannot talk over loopback. See that the interface lo is up, that no "
                   "firewall blocks 127.0.0.1, and that TMPDIR is a folder that you can write to."},
        findings);
  if (gpus == 0) return;
  check({.backend = "Gloo",
         .ranks_in_words = gpus == 1 ? "2 ranks on one GPU" : "2 ranks on a GPU each",
         .flags = {"--gpu"},
         .advice = "Two processes cannot use the GPUs at once. Look in `nvidia-smi` for an "
                   "exclusive compute mode, or for memory that other programs hold."},
        findings);
  if (!has_nccl) return;
  if (gpus == 1) {
    return check({.backend = "NCCL",
                  .ranks_in_words = "2 ranks on one GPU, posing as two hosts",
                  .flags = {"--gpu", "--nccl"},
                  .as_separate_hosts = true,
                  .advice = "NCCL does not support sharing a GPU, so that trial may fail on a "
                            "sound machine. Training on one GPU does not use NCCL."},
                 findings);
  }
  check({.backend = "NCCL",
         .ranks_in_words = fmt::format("{} ranks on a GPU each", gpus),
         .ranks = gpus,
         .flags = {"--gpu", "--nccl"},
         .advice = "NCCL fails. Train with NCCL_DEBUG=INFO to see why. Try NCCL_P2P_DISABLE=1, and "
                   "in a container a larger /dev/shm. Until then, use --dist-backend gloo."},
        findings);
}

}  // namespace lockstep::cli
