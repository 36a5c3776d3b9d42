#include "vision/review.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include <nlohmann/json.hpp>

#include "lockstep/internal/check.h"
#include "lockstep/internal/json_limits.h"
#include "lockstep/train/task.h"

#include "vision/thumbnail.h"

namespace lockstep::vision {
namespace {

using ReviewJson = nlohmann::ordered_json;

constexpr size_t most_mistakes = 24;
constexpr const char* best_review_key = "best_review";

struct Mistake {
  int64_t index = 0;
  std::string name{};  ///< As JSON, since a checkpoint takes only UTF-8.
  int64_t label = 0;
  int64_t prediction = 0;
  double probability = 0;
};

/// What one validation says about the classes.
struct Review {
  int64_t epoch = 0;
  int64_t step = 0;
  /// Counts by label and prediction, without zeros, as there may be thousands of classes.
  std::map<std::pair<int64_t, int64_t>, int64_t> confusion{};
  std::vector<Mistake> mistakes{};  ///< The most confident first.
};

std::string json_string(const std::string& text) {
  return ReviewJson(text).dump(-1, ' ', false, ReviewJson::error_handler_t::replace);
}

Review review_of(const train::Scores& scores, const data::Dataset& pictures) {
  const auto whole = [&](const char* metric, int64_t i) {
    return static_cast<int64_t>(scores.by_sample.at(metric)[i]);
  };
  const std::vector<double>& probability = scores.by_sample.at("probability");
  const std::vector<double>& loss = scores.by_sample.at("loss");
  Review review;
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < scores.samples; ++i) {
    ++review.confusion[{whole("label", i), whole("prediction", i)}];
    const bool has_numbers = !std::isnan(probability[i]) && !std::isnan(loss[i]);
    if (whole("top1", i) == 0 && has_numbers) wrong.push_back(i);
  }
  // Probabilities round to 1 long before the loss stops growing.
  std::ranges::sort(wrong, {}, [&](int64_t i) { return std::tuple(-probability[i], -loss[i], i); });
  wrong.resize(std::min(wrong.size(), most_mistakes));
  review.mistakes.reserve(wrong.size());
  for (const int64_t i : wrong) {
    review.mistakes.push_back({scores.indices[i],
                               json_string(pictures.sample_name(scores.indices[i])),
                               whole("label", i), whole("prediction", i), probability[i]});
  }
  return review;
}

ReviewJson confusion_as_json(const Review& review) {
  ReviewJson cells = ReviewJson::array();
  for (const auto& [cell, count] : review.confusion)
    cells.push_back({cell.first, cell.second, count});
  return cells;
}

ReviewJson mistakes_as_json(const Review& review) {
  ReviewJson mistakes = ReviewJson::array();
  for (const Mistake& mistake : review.mistakes) {
    mistakes.push_back({{"index", mistake.index},
                        {"name", ReviewJson::parse(mistake.name)},
                        {"label", mistake.label},
                        {"prediction", mistake.prediction},
                        {"probability", mistake.probability}});
  }
  return mistakes;
}

std::string encode_review(const Review& review) {
  return ReviewJson({{"epoch", review.epoch},
                     {"step", review.step},
                     {"confusion", confusion_as_json(review)},
                     {"mistakes", mistakes_as_json(review)}})
      .dump();
}

Review decode_review(const std::string& text) try {
  if (const auto cause = internal::json_over_limits(text, INT64_MAX))
    internal::reject("cannot resume: the checkpoint's {} is damaged: {}", best_review_key, *cause);
  const ReviewJson json = ReviewJson::parse(text);
  Review review{.epoch = json.at("epoch"), .step = json.at("step")};
  for (const ReviewJson& cell : json.at("confusion"))
    review.confusion[{cell.at(0).get<int64_t>(), cell.at(1).get<int64_t>()}] = cell.at(2);
  for (const ReviewJson& mistake : json.at("mistakes")) {
    review.mistakes.push_back({mistake.at("index"), mistake.at("name").dump(), mistake.at("label"),
                               mistake.at("prediction"), mistake.at("probability")});
  }
  return review;
} catch (const ReviewJson::exception& cause) {
  internal::reject("cannot resume: the checkpoint's {} is damaged: {}", best_review_key,
                   cause.what());
}

/// Empty if the picture can no longer be read, or is not the one that the checkpoint names.
std::string thumbnail_for(const Mistake& mistake, const data::Dataset* pictures) try {
  if (pictures == nullptr || mistake.index < 0 || mistake.index >= pictures->size() ||
      json_string(pictures->sample_name(mistake.index)) != mistake.name)
    return "";
  return thumbnail_of(internal::read_sample(*pictures, mistake.index).image);
} catch (const Error&) {
  return "";
}

/// Empty unless 95% of the pictures get one answer. So may a good model's, if one class is that
/// common, and therefore most pictures of the other classes must get it too.
std::string one_answer_in(const Review& review, const ModelCard& card) {
  std::map<int64_t, int64_t> labels;
  std::map<int64_t, int64_t> answers;
  int64_t all = 0;
  for (const auto& [cell, count] : review.confusion) {
    labels[cell.first] += count;
    answers[cell.second] += count;
    all += count;
  }
  if (labels.size() < 2) return "";
  const size_t classes = labels.size();
  const auto [answer, given] =
      *std::ranges::max_element(answers, {}, [](const auto& entry) { return entry.second; });
  const auto right = review.confusion.find({answer, answer});
  const int64_t wrongly_given = given - (right == review.confusion.end() ? 0 : right->second);
  if (20 * given < 19 * all || 2 * wrongly_given <= all - labels[answer]) return "";
  const std::string name = answer >= 0 && answer < std::ssize(card.classes)
                               ? '"' + card.classes[answer] + '"'
                               : fmt::format("class {}", answer);
  return fmt::format("answer {} for {} {} validation pictures, though those are of {} classes",
                     name, given == all ? "all" : fmt::format("{} of the", given), all, classes);
}

class ReviewOfAnswers final : public train::Callback {
 public:
  explicit ReviewOfAnswers(std::function<const ModelCard&()> card) : card_(std::move(card)) {}

  void on_load(const train::CallbackState& state) override {
    const auto saved = state.get<std::string>(best_review_key);
    if (!saved.empty()) best_ = decode_review(saved);
  }

  void on_setup(train::Context& run) override {
    if (run.options().evaluate) best_.reset();  // It may have been given a checkpoint.
    run.add_detail("classes", classes_as_json(card_()));
    run.add_detail("confusion", "null");
  }

  void on_best_weights(train::Context& run, const train::Log& log,
                       const train::Scores& scores) override {
    best_ = review_of(scores, *run.data().validation);
    best_->epoch = log.epoch;
    best_->step = log.step;
  }

  void on_end(train::Context& run, const train::Result& result) override {
    if (result.interrupt) return;
    std::optional<Review> last;
    if (result.validation) last = review_of(*result.validation, *run.data().validation);
    if (!run.options().get<bool>("dummy")) warn_of_one_answer(run, last);
    if (best_) {
      add_details(run, *best_,
                  {{"weights", "best"}, {"epoch", best_->epoch}, {"step", best_->step}});
    } else if (last) {
      add_details(run, *last, {{"weights", run.options().evaluate ? "evaluated" : "final"}});
    }
  }

  void on_save(train::CallbackState& state) override {
    if (best_) state.values[best_review_key] = encode_review(*best_);
  }

 private:
  void warn_of_one_answer(train::Context& run, const std::optional<Review>& last) const {
    const std::string of_best = best_ ? one_answer_in(*best_, card_()) : "";
    const std::string of_last = last ? one_answer_in(*last, card_()) : "";
    std::vector<std::string> warnings;
    if (best_ && !of_best.empty()) {
      warnings.push_back(fmt::format("the best weights, from epoch {},{} {}", best_->epoch,
                                     of_best == of_last ? " and the final ones" : "", of_best));
    }
    if (!of_last.empty() && of_last != of_best)
      warnings.push_back((run.options().evaluate ? "the weights " : "the final weights ") +
                         of_last);
    for (const std::string& warning : warnings) run.warn(warning);
    run.add_detail("warnings",
                   ReviewJson(warnings).dump(-1, ' ', false, ReviewJson::error_handler_t::replace));
  }

  static void add_details(train::Context& run, const Review& review, const ReviewJson& source) {
    run.add_detail("confusion", confusion_as_json(review).dump());
    run.add_detail("confusion_of", source.dump());
    run.on_rank_zero([&] {
      ReviewJson mistakes = mistakes_as_json(review);
      for (size_t i = 0; i < review.mistakes.size(); ++i) {
        const std::string thumbnail =
            thumbnail_for(review.mistakes[i], run.data().validation.get());
        if (!thumbnail.empty()) mistakes[i]["thumbnail"] = thumbnail;
      }
      run.add_detail("mistakes", mistakes.dump());
    });
  }

  std::function<const ModelCard&()> card_;
  /// Nothing before the first validation, and after a checkpoint of a version that did not keep it.
  std::optional<Review> best_;
};

}  // namespace

std::shared_ptr<train::Callback> review_of_answers(std::function<const ModelCard&()> card) {
  return std::make_shared<ReviewOfAnswers>(std::move(card));
}

}  // namespace lockstep::vision
