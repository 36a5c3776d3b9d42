#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"
#include "lockstep/internal/files.h"
#include "lockstep/tensor/cpu.h"

#include "commands.h"
#include "logging/run_folder.h"
#include "predict/classifier.h"
#include "predict/inputs.h"
#include "predict/output.h"
#include "predict/warnings.h"
#include "table_file.h"

namespace lockstep::cli {
namespace {

std::filesystem::path table_for(const PredictOptions& options, const PictureList& pictures) {
  const auto is_table = [&](const std::string& input) {
    return train::is_same_file(input, options.csv);
  };
  if (is_table(internal::file_of_weights(options.model)) || is_table(options.classes_file) ||
      std::ranges::any_of(pictures.files, is_table)) {
    internal::reject("cannot write {}: it is one of the inputs; give --csv another name",
                     internal::escape_controls(options.csv));
  }
  return replaceable_table(options.csv, first_columns, "predict");
}

/// Takes each picture's logits to the terminal, and to the table.
class Answers {
 public:
  Answers(const PredictOptions& options, const PictureList& pictures,
          const std::vector<std::string>& names)
      : options_(options),
        names_(names),
        is_compact_(pictures.has_folder && !options.json),
        top_(std::min<size_t>(options.top.value_or(is_compact_ && options.csv.empty() ? 1 : 5),
                              names.size())),
        counts_(names.size()) {
    constexpr size_t widest = 24;
    for (const std::string& name : names)
      name_width_ = std::clamp(name.size(), name_width_, widest);
    if (!options.csv.empty()) table_.emplace(table_for(options, pictures)).write(csv_header(top_));
  }

  void add(const std::string& path, const Tensor& logits) {
    const Guesses guesses = best_guesses(logits, names_, top_);
    ++counts_[guesses.front().label];
    if (table_) table_->write(as_csv_row(path, guesses));
    if (options_.json) {
      std::cout << as_json_line(path, guesses);
    } else if (!is_compact_) {
      std::cout << as_block(path, guesses);
    } else if (!table_) {
      std::cout << as_line(path, guesses, name_width_);
    }
    std::cout << std::flush;
  }

  void finish() {
    if (std::ranges::max(counts_) == 0) return;  // An earlier table is worth more than no rows.
    if (table_) table_->commit();
    if (is_compact_) std::cout << as_tally(counts_, names_);
    if (table_ && !options_.json)
      std::cout << "the table is in " + internal::escape_controls(options_.csv) + "\n";
  }

 private:
  const PredictOptions& options_;
  const std::vector<std::string>& names_;
  bool is_compact_;
  size_t top_;
  size_t name_width_ = 0;
  std::vector<int64_t> counts_;  ///< Of the first guesses, by label.
  std::optional<internal::AtomicFile> table_;
};

data::LoaderOptions loading_for(const vision::ModelCard& card) {
  constexpr int64_t pixels_in_batch = int64_t{8} * 224 * 224;
  constexpr int most_workers = 8;  // Each holds a whole photo.
  return {.batch_size = std::clamp<int64_t>(pixels_in_batch / (card.crop * card.crop), 1, 64),
          .workers = std::min(cpu::threads(), most_workers),
          .normalize = card.normalization,
          .on_bad_picture = data::OnBadPicture::leave_out};
}

}  // namespace

train::Outcome predict(const PredictOptions& options) {
  Classifier classifier = read_classifier(options);
  const PictureList list = list_pictures(options.paths);
  Answers answers(options, list, classifier.card.classes);
  for (const std::string& note : classifier.notes) tell_user("note", note);
  for (const std::string& warning : list.warnings) tell_user("warning", warning);

  // By way of a loader, so that the numbers are those of validation.
  const PreparedPictures pictures(list.files, classifier, options.invert);
  const data::LoaderOptions loading = loading_for(classifier.card);
  const data::ValidationSampler sampler(pictures.size(), {.batch_size = loading.batch_size});
  data::Loader loader(pictures, sampler, loading);
  PictureWarnings warnings(classifier.card, options.invert);
  train::Outcome outcome;
  const NoGrad no_grad;
  for (const data::Batch& batch : loader.epoch(0)) {
    for (const data::SkippedSample& bad : batch.skipped) {
      if (outcome.status != 0) std::cerr << "lockstep: " + outcome.cause + "\n";
      outcome = {.status = train::status_bad_input, .cause = bad.cause};
    }
    if (batch.indices.empty()) continue;
    const Tensor logits = classifier.model(batch.images).value();
    for (int64_t i = 0; i < batch.size(); ++i) {
      const std::string& path = list.files[batch.indices[i]];
      warnings.check(path, batch.at(PreparedPictures::pixels).select(0, i));
      answers.add(path, logits.select(0, i));
    }
  }
  warnings.count_the_rest();
  answers.finish();
  return outcome;
}

}  // namespace lockstep::cli
