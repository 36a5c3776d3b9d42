#pragma once

#include <optional>
#include <string_view>

#include "report/run.h"

namespace lockstep::train::report {

/// Reads the usual line of metrics.jsonl, a step with only numbers, without building a JSON value.
/// A study has millions of them. Any other line gives nothing, and is left to the JSON parser.
std::optional<Record> plain_step_in(std::string_view line);

}  // namespace lockstep::train::report
