#pragma once

namespace lockstep::cpu {

struct AttentionKernels {};

}  // namespace lockstep::cpu
