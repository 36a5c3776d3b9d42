#include <algorithm>
#include <cmath>
#include <tuple>

#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_open_rows = 20;
constexpr size_t most_class_rows = 1000;
constexpr size_t most_thumbnails = 24;

double share_or_unknown(int64_t part, int64_t whole) {
  return whole == 0 ? unknown : static_cast<double>(part) / static_cast<double>(whole);
}

struct ClassScore {
  double precision() const { return share_or_unknown(correct, answers); }
  double recall() const { return share_or_unknown(correct, samples); }

  int64_t index = 0;
  int64_t samples = 0;
  int64_t answers = 0;
  int64_t correct = 0;
};

/// Of the classes that have a sample or were an answer, in the order of their labels.
std::vector<ClassScore> scores_by_class(const Run& run) {
  std::map<int64_t, ClassScore> by_index;
  for (const auto& [label, predicted, count] : run.confusion) {
    by_index[label].samples += count;
    by_index[predicted].answers += count;
    if (label == predicted) by_index[label].correct += count;
  }
  std::vector<ClassScore> scores;
  scores.reserve(by_index.size());
  for (auto& [index, score] : by_index) {
    score.index = index;
    scores.push_back(score);
  }
  return scores;
}

std::string overall_scores(const std::vector<ClassScore>& scores) {
  ClassScore all;
  double recalls = 0;
  int64_t classes = 0;
  for (const ClassScore& score : scores) {
    if (score.samples == 0) continue;
    all.samples += score.samples;
    all.correct += score.correct;
    recalls += score.recall();
    ++classes;
  }
  return paragraph(fmt::format(
      "The model gets <b>{}</b> of the samples right. Its balanced accuracy is <b>{}</b>: the mean "
      "recall of the {} with validation samples.",
      as_percentage(all.recall()), as_percentage(recalls / static_cast<double>(classes)),
      counted(classes, "class", Digits::grouped)));
}

std::string class_table(const Run& run, std::span<const ClassScore> scores) {
  std::vector<Cells> rows;
  rows.reserve(scores.size());
  for (const ClassScore& score : scores) {
    const std::string bar =
        score.correct == 0
            ? ""
            : fmt::format(R"(<div class="bar" style="width:{:.0f}%"></div>)", 100 * score.recall());
    rows.push_back({isolated(class_name(run, score.index)), grouped(score.samples),
                    as_percentage(score.precision()), as_percentage(score.recall()), bar});
  }
  return table("numbers classes", {"Class", "Samples", "Precision", "Recall", ""}, rows,
               most_class_rows, "class");
}

std::string class_tables(const Run& run, std::vector<ClassScore> scores) {
  if (scores.size() <= most_open_rows) return class_table(run, scores);
  std::ranges::sort(scores, {}, [](const ClassScore& score) {
    return std::tuple(score.samples == 0 ? HUGE_VAL : score.recall(), score.index);
  });
  const std::span<const ClassScore> others = std::span(scores).subspan(most_open_rows);
  return note("The classes with the lowest recall come first.") +
         class_table(run, std::span(scores).first(most_open_rows)) +
         collapsed(counted(std::ssize(others), "other class", Digits::grouped),
                   class_table(run, others));
}

std::string mistake_figure(const Run& run, const Mistake& mistake) {
  const std::string picture =
      mistake.thumbnail.empty()
          ? R"(<div class="absent">no picture</div>)"
          : fmt::format(R"(<img alt="" src="data:image/jpeg;base64,{}">)", mistake.thumbnail);
  return fmt::format(
      "<figure>{}<figcaption>is <b>{}</b><br>taken for <b>{}</b> at {}<small "
      "title=\"{}\">{}</small>"
      "</figcaption></figure>\n",
      picture, isolated(class_name(run, mistake.label), 40),
      isolated(class_name(run, mistake.predicted), 40), as_percentage(mistake.probability),
      mistake.name.shortened(200), isolated(mistake.name, 80));
}

}  // namespace

Text class_name(const Run& run, int64_t index) {
  return index < std::ssize(run.classes) ? run.classes[index]
                                         : Text(fmt::format("class {}", index));
}

std::string reviewed_weights(const Run& run) {
  const auto& [kind, epoch, step] = run.reviewed;
  if (kind == Text("best")) {
    return fmt::format("These are the answers of the best weights, from epoch {} (step {}).", epoch,
                       grouped(step));
  }
  return run.is_evaluation() ? "These are the answers of the evaluated weights."
                             : "These are the answers of the final weights, as the best ones' "
                               "answers are not on record.";
}

std::string class_scores(const Run& run) {
  if (run.confusion.empty()) return "";
  const std::vector<ClassScore> scores = scores_by_class(run);
  const int64_t unlisted =
      std::ssize(run.classes) - std::ranges::count_if(scores, [&](const ClassScore& score) {
        return score.index < std::ssize(run.classes);
      });
  return section(
      "Class by class", reviewed_weights(run),
      overall_scores(scores) +
          paragraph("Precision is how often the model is right when it names a class. Recall is "
                    "how many of a class's samples it finds.") +
          class_tables(run, scores) +
          note(unlisted == 0
                   ? ""
                   : fmt::format("Not listed: {} with no sample, that the model never names.",
                                 counted(unlisted, "class", Digits::grouped))));
}

std::string confident_mistakes(const Run& run) {
  if (run.mistakes.empty()) return "";
  std::string figures;
  for (size_t i = 0; i < std::min(run.mistakes.size(), most_thumbnails); ++i)
    figures += mistake_figure(run, run.mistakes[i]);
  return section("The most confident mistakes",
                 reviewed_weights(run) +
                     " The model gave these wrong answers the highest probability. Look here for "
                     "samples whose label is wrong.",
                 fmt::format("<div class=\"thumbnails\">\n{}</div>\n{}", figures,
                             note_on_first(most_thumbnails, run.mistakes.size(), "mistake")));
}

}  // namespace lockstep::train::report
