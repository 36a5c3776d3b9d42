#pragma once

#include <span>
#include <string>

#include "report/run.h"

/// Which of a task's figures a page shows, and under what names. The strings are markup.
namespace lockstep::train::report {

/// Those that get a figure, a chart and a row of their own, each once.
Metrics main_metrics(std::span<const Run> runs);

/// "Top-1 accuracy", "Validation mae"
std::string title_of(const Metric& metric);
/// A dash if it is unknown.
std::string value_of(const Metric& metric, const Scores& scores);
/// "Images per second"
std::string throughput_title(std::span<const Run> runs);

// A classifier's top-5 accuracy is shown as an aside to its top-1.

bool is_top1(const Metric& metric);
/// Null if there is none, or if there are so few classes that it is always 100%.
const Metric* useful_top5(const Run& run);

}  // namespace lockstep::train::report
