#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "lockstep/data/batch.h"
#include "lockstep/data/dataset.h"

namespace lockstep::data {

/// Stacks the samples at `indices`, of which there is at least one, and keeps their element type.
/// Pictures are stored channels-last, and samples of other shapes row-major.
Batch collate(std::span<const int64_t> indices, const std::function<Sample(int64_t)>& read_sample);

}  // namespace lockstep::data
