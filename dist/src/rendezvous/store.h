#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "lockstep/internal/files.h"
#include "lockstep/tensor/error.h"

#include "deadline.h"

namespace lockstep::dist::internal {

/// A small table that all ranks can reach, and in which they find each other. An entry goes when
/// its writer does, so a rank that is stopped while it waits can be started again.
class Store {
 public:
  virtual ~Store() = default;

  /// Returns false, and changes nothing, if the key is there already.
  virtual bool insert(const std::string& key, const std::string& value) = 0;
  virtual std::optional<std::string> find(const std::string& key) = 0;
  /// The same for many keys, in few requests.
  virtual std::vector<std::optional<std::string>> find_each(std::span<const std::string> keys);

  /// Says that all ranks have come. One that leaves now must not look as if it never had.
  virtual void mark_complete() {}

  /// This machine's address on its connection to the store, if there is a connection.
  virtual std::string own_address() const { return {}; }
  /// The address at which that connection arrived on rank 0's machine.
  virtual std::string server_address() const { return {}; }
};

/// Where a rank keeps its entry on a topic.
std::string key_of_rank(std::string_view topic, int rank);

/// The entries of those `ranks` that have one.
std::map<int, std::string> find_for_ranks(Store& store, std::string_view topic,
                                          std::span<const int> ranks);

/// Rank 0 has stopped serving the store.
class StoreLost : public Error {
 public:
  using Error::Error;
};

/// Polls quickly while the others are likely to be just behind, and then at leisure.
inline void pause_between_polls(const Deadline& deadline) {
  std::this_thread::sleep_for(std::clamp(deadline.elapsed() / 20, Seconds(0.001), Seconds(0.1)));
}

/// Called again and again during a wait, with what is being waited for.
using WaitNotice = std::function<void(const std::string&)>;

struct HostAndPort {
  std::string host;
  int port;
};

/// Rank 0 gives its `listener`, and serves the store there for as long as the result lives.
std::unique_ptr<Store> open_tcp_store(const HostAndPort& address,
                                      lockstep::internal::FileDescriptor listener,
                                      const std::string& token, const Deadline& deadline,
                                      const WaitNotice& notice);

/// The last rank to close the store removes its file.
std::unique_ptr<Store> open_file_store(const std::filesystem::path& path, const Deadline& deadline);

}  // namespace lockstep::dist::internal
