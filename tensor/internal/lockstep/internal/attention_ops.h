#pragma once

namespace lockstep::internal {

struct AttentionForward;
struct Attended;
struct AttentionBackward;
struct AttentionGrads;

}  // namespace lockstep::internal
