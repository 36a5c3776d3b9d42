#include <chrono>
#include <csignal>
#include <cstdlib>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"
#include "lockstep/tensor/ops.h"
#include "lockstep/train/trainer.h"

#include "commands.h"
#include "doctor/checks.h"
#include "launch/job.h"

namespace lockstep::cli {
namespace {

using namespace std::chrono_literals;

struct Trial {
  std::string backend;
  std::string ranks_in_words;
  int ranks = 2;
  std::string device = "cuda";
  bool as_separate_hosts = false;  ///< NCCL refuses two ranks on one GPU of one host.
  const char* advice;
};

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

/// Throws with the last words of the rank that is to blame.
void run_ranks(const Trial& trial) {
  train::Outcome outcome;
  std::optional<int> stop_signal;
  {
    const internal::TemporaryFolder folder;
    const std::vector<std::string> command = {
        train::own_program(), "doctor-rank", "--dist-url=file://" + folder.path() + "/store",
        "--device=" + trial.device,
        trial.backend == "NCCL" ? "--dist-backend=nccl" : "--dist-backend=gloo"};
    const train::SignalQueue signals;
    train::Job job(signals, 0s, train::LaunchMode::silent);
    for (int rank = 0; rank < trial.ranks; ++rank) {
      job.start_rank(rank, command, variables_of(rank, trial));
    }
    outcome = job.run(trial.as_separate_hosts ? 20s : 60s);
    stop_signal = job.stop_signal();
  }
  if (stop_signal) std::raise(*stop_signal);  // It was meant for the doctor, and not for one trial.
  if (outcome.status == 0) return;
  constexpr std::string_view prefix = "lockstep: ";
  if (const size_t start = outcome.cause.find(prefix); start != std::string::npos) {
    outcome.cause.erase(start, prefix.size());
  }
  internal::fail("{}", outcome.cause);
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

/// Small whole numbers, whose sums are exact in any order.
Tensor term_of(int rank) {
  return (Tensor::arange(10'007) + 1).to(DType::float32) * (rank + 1);
}

void require_equal(const char* collective, const Tensor& actual, const Tensor& expected) {
  const auto wrong = sum(not_equal(actual.to(Device::cpu()), expected)).item<int64_t>();
  internal::require(wrong == 0, "{} got {} of {} elements wrong", collective, wrong,
                    expected.numel());
}

void try_collectives(dist::ProcessGroup& group) {
  const auto own_term = [&] { return term_of(group.rank()).to(group.device()); };
  const Tensor summed = own_term();
  const Tensor shared = own_term();
  const Tensor gathered = Tensor::empty({group.size(), summed.numel()}, {.device = group.device()});
  group.all_reduce(summed).wait();
  group.broadcast(shared, 1).wait();
  group.all_gather(gathered, own_term()).wait();
  // A rank that left at the first wrong number would look to the others like a lost peer.
  synchronize(group.device());
  group.barrier().wait();

  require_equal("all_reduce", summed, term_of(0) * (group.size() * (group.size() + 1) / 2));
  require_equal("broadcast", shared, term_of(1));
  for (int rank = 0; rank < group.size(); ++rank) {
    require_equal("all_gather", gathered.select(0, rank), term_of(rank));
  }
}

}  // namespace

void run_trial_rank(train::Options options) {
  options.dist_timeout = 30;
  try_collectives(*train::init_process_group(options));
  if (options.dist_backend != "nccl") return;

  options.no_deterministic = true;  // For NCCL's own all-reduce.
  options.dist_url += "-again";
  try_collectives(*train::init_process_group(options));
}

void check_collectives(int gpus, bool has_nccl, Findings& findings) {
  check({.backend = "Gloo",
         .ranks_in_words = "3 ranks on the CPU",
         .ranks = 3,
         .device = "cpu",
         .advice = "Ranks cannot talk over loopback. See that the interface lo is up, that no "
                   "firewall blocks 127.0.0.1, and that TMPDIR is a folder that you can write to."},
        findings);
  if (gpus == 0) return;
  check({.backend = "Gloo",
         .ranks_in_words = gpus == 1 ? "2 ranks on one GPU" : "2 ranks on a GPU each",
         .advice = "Two processes cannot use the GPUs at once. Look in `nvidia-smi` for an "
                   "exclusive compute mode, or for memory that other programs hold."},
        findings);
  if (!has_nccl) return;
  if (gpus == 1) {
    return check({.backend = "NCCL",
                  .ranks_in_words = "2 ranks on one GPU, posing as two hosts",
                  .as_separate_hosts = true,
                  .advice = "NCCL does not support sharing a GPU, so that trial may fail on a "
                            "sound machine. Training on one GPU does not use NCCL."},
                 findings);
  }
  check({.backend = "NCCL",
         .ranks_in_words = fmt::format("{} ranks on a GPU each", gpus),
         .ranks = gpus,
         .advice = "NCCL fails. Train with NCCL_DEBUG=INFO to see why. Try NCCL_P2P_DISABLE=1, and "
                   "in a container a larger /dev/shm. Until then, use --dist-backend gloo."},
        findings);
}

}  // namespace lockstep::cli
