#pragma once

#include <span>
#include <string>

#include "report/charts.h"
#include "report/html.h"
#include "report/run.h"

/// The sections of a page, as markup. One that has nothing to show is empty.
namespace lockstep::train::report {

std::string overview(const Run& run);
std::string curves(const Run& run);
std::string timeline(const Run& run);
std::string time_split(const Run& run);
std::string link_use(const Run& run);
std::string buckets(const Run& run);
std::string sharding(const Run& run);
std::string class_scores(const Run& run);
std::string confusion(const Run& run);
std::string confident_mistakes(const Run& run);
std::string reproduction(const Run& run);

std::string compared_results(const Runs& runs);
std::string compared_settings(const Runs& runs);
std::string compared_curves(const Runs& runs);
std::string compared_timelines(const Runs& runs);
std::string compared_commands(const Runs& runs);

// What several sections show alike.

/// The last that --explain has timed, or null.
const Record* last_timed_epoch(const Run& run);

Text class_name(const Run& run, int64_t index);
/// Which weights the sections on classes describe, as a sentence.
std::string reviewed_weights(const Run& run);

/// The letter that stands for a run in a comparison, on its colour.
std::string run_badge(size_t index);
/// That letter and the run's folder.
std::string run_title(const Runs& runs, size_t index);
/// The command, the hash that it gives, and when it would not.
std::string command_and_hash(const Run& run);

/// A short run has no logged step, and its epochs stand in.
std::vector<Point> by_step(const Run& run, double Record::* figure);
std::vector<Point> validation_loss(const Run& run, int64_t Record::* x);
/// An accuracy is in per cent.
std::vector<Point> by_epoch(const Run& run, const Metric& metric);

/// The metrics that get a figure, a chart and a row of their own, each once.
Metrics main_metrics(std::span<const Run> runs);

/// "Top-1 accuracy", "Validation mae"
Text plain_title_of(const Metric& metric);
std::string title_of(const Metric& metric);
/// Follows the title of a figure from test-time augmentation.
inline constexpr const char* with_tta = " with TTA";
/// A dash if it is unknown.
std::string value_of(const Metric& metric, const Scores& scores);
/// "Images per second"
std::string throughput_title(std::span<const Run> runs);

// A classifier's top-5 accuracy is shown as an aside to its top-1.

bool is_top1(const Metric& metric);
/// Null if there is none, or if there are so few classes that it is always 100%.
const Metric* useful_top5(const Run& run);
/// `metric` is one of the run's own.
bool is_useless_top5(const Metric& metric, const Run& run);

}  // namespace lockstep::train::report
