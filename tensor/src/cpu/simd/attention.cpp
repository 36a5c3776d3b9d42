#include "cpu/simd/attention.h"

#include "cpu/simd/declarations.h"

namespace lockstep::cpu::LOCKSTEP_ISA {

constinit const AttentionKernels attention = {};

}  // namespace lockstep::cpu::LOCKSTEP_ISA
