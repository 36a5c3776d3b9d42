#include "scale/output.h"

#include <algorithm>
#include <functional>

#include "report/charts.h"
#include "report/html.h"
#include "text/format.h"

// All words here are our own and hold no markup, so they suit both forms.
namespace lockstep::cli {
namespace {

namespace report = train::report;
using train::counted;

constexpr const char* table_title = "Predicted milliseconds a step, for each all-reduce algorithm";
constexpr const char* efficiency_meaning = "the step without a link, over the predicted one";

double efficiency(const Prediction& prediction, double seconds) {
  return seconds > 0 ? 100 * prediction.seconds_without_link / seconds : 100;
}

std::vector<std::string> basis_of(const Prediction& prediction) {
  int64_t bytes = 0;
  for (const TracedCollective& collective : prediction.collectives) bytes += collective.bytes;
  return {
      fmt::format("A prediction, not a measurement, from {} traced on {}.",
                  counted(prediction.traced_steps, "step"),
                  counted(prediction.traced_ranks, "rank")),
      fmt::format("A step takes {} without a link, and has {} of {} in all.",
                  train::as_duration(prediction.seconds_without_link),
                  counted(std::ssize(prediction.collectives), "collective"), train::as_size(bytes)),
      fmt::format("Each machine has {}, and a link of {:g} Mbit/s and {:g} ms.",
                  counted(prediction.ranks_per_machine, "rank"),
                  prediction.link.megabits_per_second, prediction.link.latency.count() * 1e3)};
}

std::vector<std::string> assumptions_of(const Prediction& prediction) {
  std::vector<std::string> all = {
      "Each rank keeps its batch, so the global batch grows with the ranks.",
      "Ranks compute as in the trace, and more of them bring no slower one.",
      "All links send and receive at full speed at once, which TCP may not reach.",
      "Copying, adding and messages within a machine take no time.",
      "Logging, validation and checkpoints are no part of a step."};
  const auto has = [&](auto test) { return std::ranges::any_of(prediction.collectives, test); };
  if (has([](const auto& one) { return one.kind == dist::Operation::Kind::all_gather; }))
    all.emplace_back("All-gathers go Lockstep's way in every column.");
  if (has(&TracedCollective::is_optimizer_shard))
    all.emplace_back("The sharded optimiser computes for as long as in the trace.");
  return all;
}

/// Empty if there is little doubt.
std::string doubt_about(const Prediction& prediction) {
  constexpr double least_notable_excess = 0.05;
  if (prediction.most_excess < least_notable_excess) return "";
  return fmt::format(
      "Steps may be up to {:.0f}% shorter, since buckets queued in the trace; trace on one machine "
      "with a core for each rank.",
      100 * prediction.most_excess);
}

report::Cells table_headings() {
  report::Cells headings = {"ranks"};
  for (const Algorithm& algorithm : algorithms) headings.emplace_back(algorithm.name);
  headings.emplace_back("efficiency");
  return headings;
}

std::vector<report::Cells> table_rows(const Prediction& prediction) {
  std::vector<report::Cells> rows;
  for (const auto& [ranks, step_seconds] : prediction.rows) {
    report::Cells& cells = rows.emplace_back(1, std::to_string(ranks));
    for (const double seconds : step_seconds) cells.push_back(train::three_digits(seconds * 1e3));
    cells.push_back(fmt::format("{:.0f}%", efficiency(prediction, step_seconds.front())));
  }
  return rows;
}

std::vector<std::string> column_meanings() {
  std::vector<std::string> meanings;
  meanings.reserve(algorithms.size() + 1);
  for (const Algorithm& algorithm : algorithms)
    meanings.push_back(fmt::format("{}: {}", algorithm.name, algorithm.description));
  meanings.push_back(fmt::format("efficiency: {}, for Lockstep", efficiency_meaning));
  return meanings;
}

std::string each_as(fmt::format_string<const std::string&> format,
                    const std::vector<std::string>& items) {
  std::string all;
  for (const std::string& item : items) all += fmt::format(format, item);
  return all;
}

std::string as_list(const std::vector<std::string>& items) {
  return "<ul>" + each_as("<li>{}</li>", items) + "</ul>\n";
}

std::string plot(const Prediction& prediction, report::LineChart chart,
                 const std::function<double(double seconds)>& y_of) {
  chart.x_doubles = true;
  for (size_t i = 0; i < algorithms.size(); ++i) {
    chart.series.push_back({std::string(algorithms[i].name), {}, i});
    for (const auto& [ranks, step_seconds] : prediction.rows)
      chart.series.back().points.push_back({static_cast<double>(ranks), y_of(step_seconds[i])});
  }
  return report::draw(chart);
}

}  // namespace

std::string as_text(const Prediction& prediction) {
  std::string text = each_as("{}\n", basis_of(prediction)) + "\n" + table_title + "\n";
  text += each_as(" {:>10}", table_headings()) + "\n";
  for (const report::Cells& row : table_rows(prediction)) text += each_as(" {:>10}", row) + "\n";
  text += "\n" + each_as("{}\n", column_meanings());
  text += "\nIt assumes:\n" + each_as("- {}\n", assumptions_of(prediction));
  const std::string doubt = doubt_about(prediction);
  return doubt.empty() ? text : text + "\n" + doubt + "\n";
}

std::string as_page(const Prediction& prediction, const report::Text& run_name) {
  const std::string charts =
      plot(
          prediction,
          {"Predicted step", "In milliseconds. Lower is better.", "ranks", {}, report::Scale::loss},
          [](double seconds) { return seconds * 1e3; }) +
      plot(prediction,
           {"Predicted efficiency",
            fmt::format("That is {}.", efficiency_meaning),
            "ranks",
            {},
            report::Scale::percent},
           [&](double seconds) { return efficiency(prediction, seconds); });
  return report::page(
      fmt::format("Predicted scaling of {}", run_name.shortened()),
      report::paragraph(each_as("{} ", basis_of(prediction))) +
          report::warning(doubt_about(prediction)) + "<div class=\"columns\">" + charts +
          "</div>\n" +
          report::section(table_title, "",
                          report::table("numbers", table_headings(), table_rows(prediction)) +
                              as_list(column_meanings())) +
          report::section("What it assumes", "", as_list(assumptions_of(prediction))));
}

}  // namespace lockstep::cli
