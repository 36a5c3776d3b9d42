#pragma once

#include <cstdint>
#include <span>

#include "lockstep/data/batch.h"

#include "loader/sample_reader.h"

namespace lockstep::data {

/// Stacks the samples at `indices` and keeps their element type. Those of three dimensions are
/// stored channels-last, and others row-major. If all are left out, the tensors are undefined.
Batch collate(const SampleReader& reader, int64_t epoch, std::span<const int64_t> indices);

}  // namespace lockstep::data
