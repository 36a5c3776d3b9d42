#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::dist::internal {

using Table = std::map<std::string, std::string>;

/// The server's side of one connection to a TCP store: bytes in, bytes out, and no socket.
///
/// Each request is a frame, and gets one frame in reply. Brackets are a record.
///
///     greeting                    ->  greeting [server's challenge, address that was reached]
///     [proof, client's challenge] ->  "1" server's proof, or "0"
///
/// and then any number of
///
///     'i' [key, value]            ->  "1" if it was inserted, or "0"
///     'f' [key]                   ->  "1" value, or "0"
///     'm' [key, key, ...]         ->  [the same for each], or for the first few if that is long
class StoreSession {
 public:
  StoreSession(Table& table, std::string token, std::string challenge, std::string address);
  StoreSession(const StoreSession&) = delete;
  StoreSession& operator=(const StoreSession&) = delete;
  /// Removes the client's keys, so a rank that is stopped while it waits can be started again.
  ~StoreSession();

  /// The replies to the requests that `bytes` complete. Throws if the client is not one of ours.
  std::string receive(std::string_view bytes);

  bool is_trusted() const { return stage_ == Stage::trusted; }

  /// What each side has to prove. They differ, so that neither can echo the other's proof.
  static std::string client_task(std::string_view challenge);
  static std::string server_task(std::string_view challenge);

 private:
  enum class Stage { greeting, proof, trusted, refused };

  std::string answer(std::string_view request);
  std::string look_up(const std::string& key) const;
  std::string look_up_each(std::string_view keys) const;
  std::string use_table(std::string_view request);

  Table& table_;
  std::string token_;
  std::string challenge_;
  std::string address_;
  Stage stage_ = Stage::greeting;
  std::string inbox_;
  std::vector<std::string> keys_;
};

}  // namespace lockstep::dist::internal
