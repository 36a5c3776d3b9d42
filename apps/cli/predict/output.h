#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/tensor/tensor.h"

/// The forms in which predictions are shown. All text ends with a line break.
namespace lockstep::cli {

struct Guess {
  int64_t label;
  std::string_view name;
  float probability;
  float logit;
};

using Guesses = std::vector<Guess>;

/// The likeliest first. They refer to `names`.
Guesses best_guesses(const Tensor& logits, const std::vector<std::string>& names, size_t count);

/// The path, and below it a line for each guess.
std::string as_block(const std::string& path, const Guesses& guesses);
/// One line. The classes are padded to `name_width`, so that the paths line up.
std::string as_line(const std::string& path, const Guesses& guesses, size_t name_width);
std::string as_json_line(const std::string& path, const Guesses& guesses);

/// Every table starts so.
inline constexpr std::string_view first_columns = "path,class,label,probability";
std::string csv_header(size_t guesses);
std::string as_csv_row(const std::string& path, const Guesses& guesses);

/// "8 pictures: 5 as cat, 3 as dog". `counts` is by label.
std::string as_tally(const std::vector<int64_t>& counts, const std::vector<std::string>& names);

}  // namespace lockstep::cli
