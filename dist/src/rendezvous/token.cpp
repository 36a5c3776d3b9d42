#include "rendezvous/token.h"

#include <array>

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/files.h"

namespace lockstep::dist::internal {

std::string make_challenge() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    lockstep::internal::fail("the system gives no random bytes: {}",
                             lockstep::internal::last_system_error());
  }
  return bytes;
}

std::string prove(std::string_view token, std::string_view challenge) {
  const std::string key = "lockstep " + std::string(token);  // OpenSSL may refuse an empty key.
  std::array<unsigned char, 32> digest{};
  const auto* done = HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                          reinterpret_cast<const unsigned char*>(challenge.data()),
                          challenge.size(), digest.data(), nullptr);
  lockstep::internal::require(done != nullptr, "this system's OpenSSL does not offer HMAC-SHA256");
  return {digest.begin(), digest.end()};
}

bool is_proof(std::string_view proof, std::string_view token, std::string_view challenge) {
  const std::string expected = prove(token, challenge);
  return proof.size() == expected.size() &&
         CRYPTO_memcmp(proof.data(), expected.data(), expected.size()) == 0;
}

void reject_token(std::string_view token, std::string_view peer) {
  lockstep::internal::reject(
      "{} {}; give all ranks the same LOCKSTEP_TOKEN", peer,
      token.empty() ? "has a token, and this rank has none" : "does not have this rank's token");
}

}  // namespace lockstep::dist::internal
