#pragma once

#include "lockstep/dist/process_group.h"

namespace lockstep::dist::internal {

/// The tensor that an operation writes on this rank. Undefined if it only reads.
inline Tensor result_of(const Operation& operation, int rank) {
  using Kind = Operation::Kind;
  if (operation.kind == Kind::all_gather || operation.kind == Kind::reduce_scatter)
    return operation.gathered;
  const bool only_reads =
      operation.kind == Kind::send || (operation.kind == Kind::broadcast && operation.peer == rank);
  return only_reads ? Tensor() : operation.tensor;
}

}  // namespace lockstep::dist::internal
