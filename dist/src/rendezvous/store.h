#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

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

  /// Says that all ranks have come. One that leaves now must not look as if it never had.
  virtual void mark_complete() {}

  /// This machine's address on its connection to the store, if there is a connection.
  virtual std::string own_address() const { return {}; }
  /// The address at which that connection arrived on rank 0's machine.
  virtual std::string server_address() const { return {}; }
};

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

/// Rank 0 also serves the store, for as long as the result lives.
std::unique_ptr<Store> open_tcp_store(const HostAndPort& address, bool serve,
                                      const std::string& token, const Deadline& deadline,
                                      const WaitNotice& notice);

/// The last rank to close the store removes its file.
std::unique_ptr<Store> open_file_store(const std::filesystem::path& path, const Deadline& deadline);

}  // namespace lockstep::dist::internal
