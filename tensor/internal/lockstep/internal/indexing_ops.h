#pragma once

namespace lockstep::internal {

struct Gather;
struct ScatterAdd;

}  // namespace lockstep::internal
