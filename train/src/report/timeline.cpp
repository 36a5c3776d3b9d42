#include <algorithm>
#include <cmath>

#include "report/charts.h"
#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_listed_collectives = 200;

constexpr std::string_view timeline_caption =
    "A rank's upper lane is its own work, and the lower one its collectives. An all-reduce that "
    "lies under backward is hidden by it; for one that comes after, the rank stands still and "
    "waits.";

using Events = std::vector<TraceEvent>;

/// A step of the trace, on a clock that starts with it.
struct TracedStep {
  int64_t number = 0;
  double seconds = 0;
  std::map<int64_t, Events> by_rank{};  ///< Each in the order of their beginning.
};

bool is_collective(const TraceEvent& event) {
  return event.category == "collective";
}

/// The first step allocates memory and plans kernels, so it counts only if there is no other. Of
/// the rest, this is the one of median length.
TracedStep typical_step(const Run& run) {
  std::vector<std::pair<double, int64_t>> lengths;
  for (const auto& [number, events] : run.trace) {
    const double begin = std::ranges::min_element(events, {}, &TraceEvent::begin)->begin;
    const double end = std::ranges::max_element(events, {}, &TraceEvent::end)->end;
    lengths.emplace_back(end - begin, number);
  }
  if (lengths.empty()) return {};
  if (lengths.size() > 1) lengths.erase(lengths.begin());
  std::ranges::sort(lengths);
  const auto [seconds, number] = lengths[(lengths.size() - 1) / 2];

  TracedStep step{number, seconds};
  Events events = run.trace.at(number);
  std::ranges::sort(events, {},
                    [](const TraceEvent& event) { return std::pair(event.begin, event.end); });
  const double start = events.front().begin;
  for (TraceEvent& event : events) {
    event.begin -= start;
    event.end -= start;
    step.by_rank[event.rank].push_back(event);
  }
  return step;
}

/// Of the time in collectives, the share during which their rank was computing backward.
double share_under_backward(const TracedStep& step) {
  double all = 0;
  double hidden = 0;
  for (const auto& [rank, events] : step.by_rank) {
    double backward_end = 0;
    double collective_end = 0;
    for (const TraceEvent& event : events) {
      if (!is_collective(event) && event.category != "backward") continue;
      const double other_end = is_collective(event) ? backward_end : collective_end;
      hidden += std::max(0.0, std::min(event.end, other_end) - event.begin);
      (is_collective(event) ? collective_end : backward_end) = event.end;
      if (is_collective(event)) all += event.end - event.begin;
    }
  }
  return all > 0 ? hidden / all : unknown;
}

/// "bucket 3: all_reduce(…)" is "bucket 3", or where there is less room, "3".
std::vector<Text> labels_of_collective(const TraceEvent& event) {
  constexpr std::string_view bucket = "bucket ";
  const std::string& name = event.name.bytes();
  const std::string label = name.substr(0, name.find_first_of(":("));
  std::vector<Text> labels = {Text(label)};
  if (label.starts_with(bucket)) labels.emplace_back(label.substr(bucket.size()));
  return labels;
}

LaneChart chart_of(const Run& run, const TracedStep& step, std::string id, double seconds) {
  LaneChart chart{
      .id = std::move(id),
      .title = fmt::format("Step {} took {} on {}", grouped(step.number), as_duration(step.seconds),
                           counted(std::ssize(step.by_rank), "rank")),
      .simulated_link = run.link_of_trace,
      .seconds = seconds,
      .legend = {{"data", colour::brown},
                 {"forward", colour::green},
                 {"backward", colour::blue},
                 {"wait", colour::grey},
                 {"optimizer", colour::black},
                 {"collective", colour::orange}}};
  for (const auto& [rank, events] : step.by_rank) {
    Lane work;
    Lane collectives{.has_labels_in_gaps = true};
    for (const TraceEvent& event : events) {
      const auto kind = std::ranges::find(chart.legend, event.category, &LegendEntry::name);
      if (is_collective(event)) {
        collectives.blocks.push_back(
            {event.begin, event.end, kind->colour, labels_of_collective(event)});
      } else if (kind != chart.legend.end()) {
        work.blocks.push_back({event.begin, event.end, kind->colour, {Text(kind->name)}});
      }
    }
    chart.ranks[rank] = {work};
    if (!collectives.blocks.empty()) chart.ranks[rank].push_back(collectives);
  }
  return chart;
}

std::string findings_on(const Run& run, const TracedStep& step) {
  const double share = share_under_backward(step);
  const std::string overlap =
      std::isnan(share)
          ? "No collective ran in this step: a single rank has nobody to average with."
          : fmt::format("{:.0f}% of the time in collectives lies under backward.", 100 * share);
  const std::string choice =
      run.trace.size() == 1
          ? "This is the only traced step, and a first step is slower than the rest."
          : fmt::format(
                "Of the {} in trace.json, this one has the median length, leaving aside "
                "the first.",
                counted(std::ssize(run.trace), "step"));
  const std::string age =
      run.setting("trace") == Text("false")
          ? warning("This step is from before a resume, which may have changed ranks and flags.")
          : "";
  return age + paragraph(overlap) + note(choice);
}

std::string list_of_collectives(const TracedStep& step) {
  const auto& [rank, events] = *step.by_rank.begin();
  std::vector<Cells> rows;
  for (const TraceEvent& event : events) {
    if (!is_collective(event)) continue;
    rows.push_back({isolated(event.name, 100), as_size(event.bytes), as_duration(event.begin),
                    as_duration(event.end - event.begin)});
  }
  if (rows.empty()) return "";
  return collapsed(fmt::format("The collectives of rank {} in this step", rank),
                   table("numbers", {"Call", "Size", "Begins", "Takes"}, rows,
                         most_listed_collectives, "collective"));
}

std::string how_to_trace(const Run& run) {
  if (run.setting("trace") == Text("true"))
    return paragraph("There is no trace, because the run did not get through its traced steps.");
  return paragraph("There is no trace. Train with <code>--trace</code> to see a step here.");
}

}  // namespace

std::string timeline(const Run& run) {
  constexpr std::string_view title = "One step on all ranks";
  if (run.is_evaluation()) return "";
  if (run.trace.empty()) return section(title, "", how_to_trace(run));
  const TracedStep step = typical_step(run);
  return section(title,
                 step.by_rank.size() > 1 ? timeline_caption
                                         : "The rank loads a batch, computes the loss and its "
                                           "gradients, and updates the weights.",
                 draw(chart_of(run, step, "timeline", step.seconds)) + findings_on(run, step) +
                     list_of_collectives(step));
}

std::string compared_timelines(const Runs& runs) {
  constexpr std::string_view title = "One step of each run";
  std::vector<TracedStep> steps;
  for (const Run& run : runs) steps.push_back(typical_step(run));
  const double longest = std::ranges::max_element(steps, {}, &TracedStep::seconds)->seconds;

  std::string html;
  int drawn = 0;
  for (size_t i = 0; i < runs.size(); ++i) {
    html += fmt::format("<h3>{}</h3>\n", run_title(runs, i));
    if (runs[i].trace.empty()) {
      html += how_to_trace(runs[i]);
      continue;
    }
    const std::string id = ++drawn == 1 ? "timeline" : fmt::format("timeline-{}", drawn);
    html += draw(chart_of(runs[i], steps[i], id, longest)) + findings_on(runs[i], steps[i]);
  }
  if (drawn == 0) return section(title, "", how_to_trace(runs.front()));
  return section(title, fmt::format("All have the same time scale. {}", timeline_caption), html);
}

}  // namespace lockstep::train::report
