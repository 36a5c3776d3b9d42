#pragma once

#include "formats/input.h"
#include "formats/records.h"

namespace lockstep::data {

constexpr int64_t mnist_side = 28;

/// Parses an IDX file of 28 x 28 pictures, and the IDX file of their labels.
Records parse_idx(Input images, Input labels, int64_t classes);

}  // namespace lockstep::data
