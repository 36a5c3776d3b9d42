#include "predict/output.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/tensor/ops.h"

#include "logging/json.h"
#include "report/csv_field.h"
#include "text/format.h"
#include "text/utf8.h"

namespace lockstep::cli {
namespace {

using internal::escape_controls;

/// The labels of the `count` largest values, from the largest down. The lower label wins a tie.
template <typename T>
std::vector<int64_t> labels_of_largest(const std::vector<T>& values, size_t count) {
  std::vector<int64_t> labels = Tensor::arange(std::ssize(values)).template to_vector<int64_t>();
  std::ranges::sort(labels, {}, [&](int64_t label) { return std::pair(-values[label], label); });
  labels.resize(std::min(count, labels.size()));
  return labels;
}

}  // namespace

Guesses best_guesses(const Tensor& logits, const std::vector<std::string>& names, size_t count) {
  const std::vector<float> scores = logits.to_vector();
  const std::vector<float> probabilities = softmax(logits, 0).to_vector();
  internal::require(std::isfinite(probabilities[0]), "the model's output is not finite");
  Guesses guesses;
  for (const int64_t label : labels_of_largest(scores, count))
    guesses.push_back({label, names[label], probabilities[label], scores[label]});
  return guesses;
}

std::string as_block(const std::string& path, const Guesses& guesses) {
  std::string text = escape_controls(path) + "\n";
  for (const Guess& guess : guesses)
    text += fmt::format("  {:5.1f}%  {}\n", 100 * guess.probability, escape_controls(guess.name));
  return text;
}

std::string as_line(const std::string& path, const Guesses& guesses, size_t name_width) {
  std::string text;
  for (const Guess& guess : guesses) {
    // Only UTF-8 has a width to pad.
    const std::string name = train::as_valid_utf8(escape_controls(guess.name));
    text += fmt::format("{:5.1f}%  {:<{}}  ", 100 * guess.probability, name, name_width);
  }
  return text + escape_controls(path) + "\n";
}

std::string as_json_line(const std::string& path, const Guesses& guesses) {
  train::Json top;
  for (const Guess& guess : guesses) {
    top.push_back({{"class", std::string(guess.name)},
                   {"label", guess.label},
                   {"probability", guess.probability},
                   {"logit", guess.logit}});
  }
  return train::as_text({{"path", path}, {"top", top}}) + "\n";
}

std::string csv_header(size_t guesses) {
  std::string header(first_columns);
  for (size_t place = 2; place <= guesses; ++place)
    header += fmt::format(",class_{0},label_{0},probability_{0}", place);
  return header + "\n";
}

std::string as_csv_row(const std::string& path, const Guesses& guesses) {
  using train::report::csv_field;
  std::string row = csv_field(path);
  for (const Guess& guess : guesses)
    row += fmt::format(",{},{},{}", csv_field(guess.name), guess.label, guess.probability);
  return row + "\n";
}

std::string as_tally(const std::vector<int64_t>& counts, const std::vector<std::string>& names) {
  constexpr size_t most_classes = 10;
  const int64_t all = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  std::string text = train::counted(all, "picture");
  int64_t left = all;
  for (const int64_t label : labels_of_largest(counts, most_classes)) {
    if (left == 0) break;
    text += fmt::format("{} {} as {}", left == all ? ":" : ",", counts[label],
                        escape_controls(names[label]));
    left -= counts[label];
  }
  return text + (left == 0 ? "\n" : fmt::format(", {} as other classes\n", left));
}

}  // namespace lockstep::cli
