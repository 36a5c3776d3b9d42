#include "rendezvous/roll_call.h"

#include <array>
#include <fstream>

#include <unistd.h>

#include "rendezvous/frames.h"

namespace lockstep::dist::internal {

using lockstep::internal::reject;

namespace {

std::string key_of(int rank) {
  return fmt::format("rank/{}", rank);
}

/// Containers on one machine have their own host names, but the kernel's boot id in common.
std::string this_machine() {
  std::string boot_id;
  if (std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id) return boot_id;
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return host.data();
}

std::string introduce_self(const Store& store) {
  const std::string machine = this_machine();
  std::error_code unknown;
  const std::string network = std::filesystem::read_symlink("/proc/self/ns/net", unknown);
  return make_frame(machine) + make_frame(machine + network) + make_frame(store.server_address());
}

Introduction parse_introduction(std::string_view bytes) {
  Introduction introduction;
  introduction.machine = take_frame(bytes).value_or("");
  introduction.network = take_frame(bytes).value_or("");
  introduction.server_address = take_frame(bytes).value_or("");
  return introduction;
}

std::string name_ranks(const std::vector<int>& ranks) {
  constexpr size_t most_named = 8;
  std::string names;
  for (size_t i = 0; i < std::min(ranks.size(), most_named); ++i) {
    names += fmt::format("{}rank {}", i == 0 ? "" : ", ", ranks[i]);
  }
  if (ranks.size() > most_named) names += fmt::format(" and {} more", ranks.size() - most_named);
  return names;
}

void sign_in(Store& store, const Identity& identity) {
  const std::string size = std::to_string(identity.world_size);
  store.insert("world size", size);
  if (const std::string agreed = store.find("world size").value_or(size); agreed != size) {
    reject("rank {} has a world size of {}, but the ranks that are waiting have {}", identity.rank,
           size, agreed);
  }
  if (!store.insert(key_of(identity.rank), introduce_self(store))) {
    reject("another process has joined as rank {} already; give each its own rank", identity.rank);
  }
}

}  // namespace

std::vector<Introduction> call_roll(Store& store, const Identity& identity,
                                    const Deadline& deadline, const WaitNotice& notice) {
  sign_in(store, identity);
  // Everyone is asked for in every round, because a rank that was here may have been stopped.
  for (;; pause_between_polls(deadline)) {
    std::vector<Introduction> present;
    std::vector<int> missing;
    for (int rank = 0; rank < identity.world_size; ++rank) {
      if (const auto bytes = store.find(key_of(rank))) {
        present.push_back(parse_introduction(*bytes));
      } else {
        missing.push_back(rank);
      }
    }
    if (missing.empty()) return present;
    if (deadline.has_passed()) {
      lockstep::internal::fail("timed out after {:g} s waiting for {} to join",
                               deadline.limit().count(), name_ranks(missing));
    }
    notice(name_ranks(missing));
  }
}

}  // namespace lockstep::dist::internal
