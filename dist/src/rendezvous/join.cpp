#include "rendezvous/join.h"

#include <array>
#include <fstream>
#include <numeric>
#include <sstream>

#include <unistd.h>

#include "name_ranks.h"
#include "rendezvous/frames.h"
#include "rendezvous/token.h"

namespace lockstep::dist::internal {

using lockstep::internal::CoreLimits;
using lockstep::internal::reject;

namespace {

constexpr const char* host_topic = "rank";

/// Containers on one machine have their own host names, but the kernel's boot id in common.
std::string this_machine() {
  std::string boot_id;
  if (std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id) return boot_id;
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

std::string own_host_info(const Store& store) {
  const std::string machine = this_machine();
  std::error_code unknown;
  const std::string network = std::filesystem::read_symlink("/proc/self/ns/net", unknown);
  const CoreLimits cores = lockstep::internal::own_core_limits();
  std::string quotas;
  for (const auto& [group, quota] : cores.quotas) quotas += fmt::format("{} {} ", group, quota);
  return pack({machine, machine + network, store.server_address(),
               fmt::format("{}", fmt::join(cores.affinity, " ")), quotas});
}

HostInfo parse_host_info(std::string_view bytes) {
  const auto [machine, network, server_address, affinity, quotas] = unpack<5>(bytes);
  CoreLimits cores;
  std::istringstream numbers(affinity);
  for (int core = 0; numbers >> core;) cores.affinity.push_back(core);
  std::istringstream pairs(quotas);
  pairs.imbue(std::locale::classic());
  for (CoreLimits::Quota quota{}; pairs >> quota.group >> quota.cores;)
    cores.quotas.push_back(quota);
  return {machine, network, server_address, cores};
}

std::string name_job(const std::string& job) {
  return job.empty() ? "a job without a name" : fmt::format("job \"{}\"", job);
}

/// Rank 0 sets the terms where it serves the store, and in a file whoever comes first. So it is the
/// newcomer that is turned away, and those who wait are not disturbed. False if there are none yet.
bool accept_terms(Store& store, const Identity& identity) {
  const std::string own_size = std::to_string(identity.world_size);
  if (identity.rank == 0 || store.server_address().empty()) {
    const std::string salt = make_challenge();
    store.insert("terms",
                 pack({salt, prove(identity.token, pack({salt})), identity.job, own_size}));
  }
  const auto terms = store.find("terms");
  if (!terms) return false;
  const auto [salt, proof, job, size] = unpack<4>(*terms);
  if (!is_proof(proof, identity.token, pack({salt}))) {
    reject_token(identity.token, "the job that is waiting");
  }
  if (job != identity.job) {
    reject(
        "another job is meeting here: rank {} belongs to {}, but the ranks that are waiting to {}; "
        "give each job its own port or file",
        identity.rank, name_job(identity.job), name_job(job));
  }
  if (size != own_size) {
    reject("rank {} has a world size of {}, but the ranks that are waiting have {}", identity.rank,
           own_size, size);
  }
  return true;
}

void keep_waiting(const std::vector<int>& missing, const Deadline& deadline,
                  const WaitNotice& notice) {
  if (deadline.has_passed()) {
    lockstep::internal::fail("timed out after {:g} s waiting for {} to join",
                             deadline.limit().count(), name_ranks(missing));
  }
  notice(name_ranks(missing));
}

/// Keeps in `never_seen` the ranks that have not been here at any time.
std::vector<HostInfo> wait_for_all(Store& store, const Identity& identity,
                                   std::vector<int>& never_seen, const Deadline& deadline,
                                   const WaitNotice& notice) {
  const std::vector<int> all = never_seen;
  // Everyone is asked for in every round, because a rank that was here may have been stopped.
  for (;; accept_terms(store, identity)) {
    const std::map<int, std::string> present = find_for_ranks(store, host_topic, all);
    const auto is_present = [&](int rank) { return present.contains(rank); };
    std::erase_if(never_seen, is_present);
    std::vector<int> missing = all;
    std::erase_if(missing, is_present);
    if (missing.empty()) {
      std::vector<HostInfo> hosts;
      hosts.reserve(all.size());
      for (const auto& [rank, bytes] : present) hosts.push_back(parse_host_info(bytes));
      return hosts;
    }
    // At the end, do not blame a rank that merely gave up a moment sooner.
    keep_waiting(deadline.has_passed() && !never_seen.empty() ? never_seen : missing, deadline,
                 notice);
    // Between rounds only one rank is asked for, or many waiting ranks would swamp the store.
    const Deadline next_round(std::min<Seconds>(deadline.remaining(), Seconds(0.5)));
    do {
      pause_between_polls(deadline);
    } while (!next_round.has_passed() && !store.find(key_of_rank(host_topic, missing.back())));
  }
}

}  // namespace

std::vector<HostInfo> join_rendezvous(Store& store, const Identity& identity,
                                      const Deadline& deadline, const WaitNotice& notice) {
  for (; !accept_terms(store, identity); pause_between_polls(deadline)) {
    keep_waiting({0}, deadline, notice);
  }
  if (!store.insert(key_of_rank(host_topic, identity.rank), own_host_info(store))) {
    reject("another process has joined as rank {} already; give each its own rank", identity.rank);
  }
  std::vector<int> never_seen(identity.world_size);
  std::iota(never_seen.begin(), never_seen.end(), 0);
  try {
    std::vector<HostInfo> ranks = wait_for_all(store, identity, never_seen, deadline, notice);
    store.mark_complete();
    return ranks;
  } catch (const StoreLost& error) {
    if (never_seen.empty()) throw;
    lockstep::internal::fail("{}, while waiting for {}", error.what(), name_ranks(never_seen));
  }
}

}  // namespace lockstep::dist::internal
