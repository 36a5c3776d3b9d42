#include "rendezvous/store_protocol.h"

#include <utility>

#include "rendezvous/frames.h"
#include "rendezvous/token.h"

namespace lockstep::dist::internal {

using lockstep::internal::require;

namespace {

constexpr size_t most_keys_per_client = 16;
/// It fits a socket's buffer, so a slow client holds up no other.
constexpr size_t most_bytes_for_many_keys = size_t{32} << 10;

}  // namespace

StoreSession::StoreSession(Table& table, std::string token, std::string challenge,
                           std::string address)
    : table_(table),
      token_(std::move(token)),
      challenge_(std::move(challenge)),
      address_(std::move(address)) {}

StoreSession::~StoreSession() {
  for (const std::string& key : keys_) table_.erase(key);
}

std::string StoreSession::client_task(std::string_view challenge) {
  return pack({"client", challenge});
}

std::string StoreSession::server_task(std::string_view challenge) {
  return pack({"server", challenge});
}

std::string StoreSession::receive(std::string_view bytes) {
  inbox_ += bytes;
  std::string replies;
  while (const auto request =
             pop_frame(inbox_, is_trusted() ? max_frame_bytes : max_untrusted_frame_bytes)) {
    require(replies.size() <= max_frame_bytes, "the client does not wait for its replies");
    replies += make_frame(answer(*request));
  }
  return replies;
}

std::string StoreSession::answer(std::string_view request) {
  if (stage_ == Stage::trusted) return use_table(request);
  if (stage_ == Stage::greeting) {
    // Another version gets our greeting too, and can then say what is wrong.
    require(version_in_greeting(request).has_value(), "not a greeting");
    stage_ = request == store_greeting ? Stage::proof : Stage::refused;
    return std::string(store_greeting) + pack({challenge_, address_});
  }
  require(stage_ == Stage::proof, "the client was refused");
  const auto [proof, challenge] = unpack<2>(request);
  stage_ = is_proof(proof, token_, client_task(challenge_)) ? Stage::trusted : Stage::refused;
  return is_trusted() ? "1" + prove(token_, server_task(challenge)) : "0";
}

std::string StoreSession::look_up(const std::string& key) const {
  const auto entry = table_.find(key);
  return entry == table_.end() ? "0" : "1" + entry->second;
}

std::string StoreSession::look_up_each(std::string_view keys) const {
  std::string answers;
  while (!keys.empty()) {
    const std::string next = make_frame(look_up(take_record<1>(keys)[0]));
    if (!answers.empty() && answers.size() + next.size() > most_bytes_for_many_keys) break;
    answers += next;
  }
  return answers;
}

std::string StoreSession::use_table(std::string_view request) {
  if (request.starts_with('f')) return look_up(unpack<1>(request.substr(1))[0]);
  if (request.starts_with('m')) return look_up_each(request.substr(1));
  require(request.starts_with('i'), "not a request");
  require(keys_.size() < most_keys_per_client, "too many keys");
  const auto [key, value] = unpack<2>(request.substr(1));
  if (!table_.emplace(key, value).second) return "0";
  keys_.push_back(key);
  return "1";
}

}  // namespace lockstep::dist::internal
