#pragma once

#include <string>
#include <string_view>

/// How a rank shows that it knows the job's token without sending it. No token is the empty one.
namespace lockstep::dist::internal {

/// Random bytes, so that a proof is of no use a second time.
std::string make_challenge();

/// HMAC-SHA256.
std::string prove(std::string_view token, std::string_view challenge);

/// Takes the same time wherever the proof goes wrong.
bool is_proof(std::string_view proof, std::string_view token, std::string_view challenge);

/// `peer` is who has the other token.
[[noreturn]] void reject_token(std::string_view token, std::string_view peer);

}  // namespace lockstep::dist::internal
