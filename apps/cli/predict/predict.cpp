#include "predict/predict.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <sstream>

#include "lockstep/data/picture_file.h"
#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/tensor/ops.h"

#include "logging/json.h"
#include "predict/classifier.h"
#include "text/text_file.h"

namespace lockstep::cli {
namespace {

struct Guess {
  int64_t label;
  std::string name;
  float probability;
  float logit;
};

std::vector<std::string> read_class_names(const std::string& path, size_t expected) {
  std::string text = train::read_text_file(path);
  std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  std::vector<std::string> names;
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(" \t") + 1);
    if (!line.empty()) names.push_back(line);
  }
  if (names.size() != expected) {
    internal::reject("{} has {} names, one to a line, but the model has {} classes", path,
                     names.size(), expected);
  }
  return names;
}

std::vector<Guess> best_guesses(const Tensor& logits, const std::vector<std::string>& names,
                                int64_t count) {
  const std::vector<float> scores = logits.to_vector();
  const std::vector<float> probabilities = softmax(logits, 0).to_vector();
  internal::require(std::isfinite(probabilities[0]), "the model's output is not finite");
  std::vector<Guess> guesses;
  guesses.reserve(names.size());
  for (int64_t label = 0; label < std::ssize(names); ++label)
    guesses.push_back({label, names[label], probabilities[label], scores[label]});
  std::ranges::sort(guesses, {},
                    [](const Guess& guess) { return std::pair(-guess.logit, guess.label); });
  guesses.resize(std::min(count, std::ssize(guesses)));
  return guesses;
}

std::string as_json_line(const std::string& path, const std::vector<Guess>& guesses) {
  train::Json top;
  for (const auto& [label, name, probability, logit] : guesses) {
    top.push_back(
        {{"class", name}, {"label", label}, {"probability", probability}, {"logit", logit}});
  }
  return train::as_text({{"path", path}, {"top", top}}) + "\n";
}

std::string as_table(const std::string& path, const std::vector<Guess>& guesses) {
  std::string text = internal::escape_controls(path) + "\n";
  for (const Guess& guess : guesses)
    text += fmt::format("  {:5.1f}%  {}\n", 100 * guess.probability,
                        internal::escape_controls(guess.name));
  return text;
}

}  // namespace

train::Outcome predict(const PredictOptions& options) {
  Classifier classifier(options.model);
  const std::vector<std::string> names =
      options.classes_file.empty()
          ? classifier.classes()
          : read_class_names(options.classes_file, classifier.classes().size());
  const data::PictureOptions reading{.exif_orientation = options.exif_orientation ||
                                                         classifier.was_trained_on_turned_photos()};
  train::Outcome outcome;
  for (const std::string& path : options.pictures) {
    try {
      const Tensor picture = data::read_picture(path, reading);
      const std::vector<Guess> guesses =
          best_guesses(classifier.logits(picture), names, options.top);
      std::cout << (options.json ? as_json_line(path, guesses) : as_table(path, guesses))
                << std::flush;
    } catch (const data::BadPicture& error) {
      if (outcome.status != 0) std::cerr << "lockstep: " + outcome.cause + "\n";
      outcome = {.status = train::status_bad_input, .cause = error.what()};
    }
  }
  return outcome;
}

}  // namespace lockstep::cli
