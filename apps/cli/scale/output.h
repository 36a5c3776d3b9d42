#pragma once

#include <string>

#include "report/text.h"
#include "scale/prediction.h"

/// A prediction for people to read. Both forms say what it assumes.
namespace lockstep::cli {

std::string as_text(const Prediction& prediction);
std::string as_page(const Prediction& prediction, const train::report::Text& run_name);

}  // namespace lockstep::cli
