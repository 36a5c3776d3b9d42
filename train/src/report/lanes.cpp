#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "report/axis.h"
#include "report/charts.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_ranks_in_lanes = 32;
constexpr int line_height = 20;

/// A lane is painted in this many columns, however many blocks it has.
constexpr int lane_columns = 1000;
constexpr int gap_columns = 2;

/// Labels are chosen twice, for the least width of a lane in pixels on either side of the
/// stylesheet's break. As a file of its own, with no body around it, the picture is always wide.
constexpr double narrow_lane = 330;
constexpr double wide_lane = 790;
constexpr std::string_view lanes_stylesheet =
    ".lanes{font:12px Helvetica,Arial,sans-serif;fill:#1b1f24}"
    ".lanes .inner{overflow:visible}.lanes .narrow{display:none}"
    "@media(max-width:879px){body .lanes .narrow{display:inline}body .lanes .wide{display:none}}";

std::string painted(const Lane& lane, const Axis& axis, int top) {
  const auto column_at = [&](double seconds) {
    return std::clamp<int64_t>(std::llround(axis.share(seconds) * lane_columns), 0, lane_columns);
  };
  std::vector<std::string_view> fills(lane_columns);
  for (int64_t previous = 0; const Block& block : lane.blocks) {
    const int64_t first = std::min<int64_t>(column_at(block.begin), lane_columns - 1);
    const int64_t end = std::max(column_at(block.end), first + 1);
    // A gap parts two blocks of one colour, if the earlier one can spare it.
    if (first - std::exchange(previous, first) > gap_columns &&
        fills[first - 1] == block.colour.fill) {
      std::fill_n(fills.begin() + first - gap_columns, gap_columns, "");
    }
    std::fill(fills.begin() + first, fills.begin() + end, block.colour.fill);
  }
  std::map<std::string_view, std::string> paths;
  for (int first = 0, end = 0; first < lane_columns; first = end) {
    while (end < lane_columns && fills[end] == fills[first]) ++end;
    if (!fills[first].empty()) paths[fills[first]] += fmt::format("M{} 1h{}", first, end - first);
  }
  std::string svg =
      fmt::format(R"(<svg y="{}" height="{}" viewBox="0 0 {} 2" preserveAspectRatio="none">)", top,
                  line_height, lane_columns);
  for (const auto& [fill, path] : paths) {
    svg += fmt::format(R"(<path stroke="{}" stroke-width="2" d="{}"/>)", fill, path);
  }
  return svg + "</svg>\n";
}

std::string label_at(double share, int top, bool ends_there, Colour colour, const Text& label) {
  return fmt::format(R"(<text x="{:.1f}%" y="{}" {} fill="{}">{}</text>)", 100 * share, top + 14,
                     ends_there ? R"(dx="-3" text-anchor="end")" : R"(dx="3")", colour.ink, label);
}

std::string labels_of(const Lane& lane, const Axis& axis, int top, double pixels) {
  const double margin = 12 / pixels;  // Between a label in a gap and the block that it is not of.
  std::string svg;
  double taken_until = -margin;
  for (size_t i = 0; i < lane.blocks.size(); ++i) {
    const Block& block = lane.blocks[i];
    const double next =
        i + 1 < lane.blocks.size() ? axis.share(lane.blocks[i + 1].begin) : 1 + margin;
    const double left = axis.share(block.begin);
    const double right = std::min(axis.share(block.end), next);
    const double gap_before = left - std::exchange(taken_until, right);
    for (const Text& label : block.labels) {
      const double width = (4 + 6.2 * static_cast<double>(label.bytes().size())) / pixels;
      if (width <= right - left) {
        svg += label_at(left, top, false, block.colour, label);
      } else if (lane.has_labels_in_gaps && width + margin <= gap_before) {
        svg += label_at(left, top, true, block.colour, label);
      } else if (lane.has_labels_in_gaps && width + margin <= next - right) {
        svg += label_at(right, top, false, block.colour, label);
        taken_until += width;
      } else {
        continue;
      }
      break;
    }
  }
  return svg;
}

std::string legend_in_rows(const std::vector<LegendEntry>& legend, int top, int per_row) {
  constexpr int entry_width = 116;
  std::string svg;
  for (int i = 0; const auto& [name, colour] : legend) {
    const int x = i % per_row * entry_width;
    const int y = top + i / per_row * line_height;
    svg += fmt::format(R"(<rect x="{}" y="{}" width="12" height="12" fill="{}"/>)"
                       R"(<text x="{}" y="{}">{}</text>)",
                       x, y, colour.fill, x + 17, y + 10, name);
    ++i;
  }
  return svg;
}

std::string for_each_width(std::string_view wide, std::string_view narrow) {
  return fmt::format("<g class=\"wide\">{}</g><g class=\"narrow\">{}</g>\n", wide, narrow);
}

/// Grid lines from `top` to `bottom`, with their times below.
std::string time_axis(double seconds, int top, int bottom) {
  const bool is_long = seconds >= 2;
  const Axis axis(0, is_long ? seconds : seconds * 1e3);
  std::string svg;
  for (const auto& [value, label] : axis.ticks()) {
    const double x = 100 * axis.share(value);
    const char* inner_anchor = x > 94 ? "end" : "middle";
    svg += fmt::format(R"(<line x1="{0:.1f}%" x2="{0:.1f}%" y1="{1}" y2="{2}" stroke="#d5d9de"/>)"
                       R"(<text x="{0:.1f}%" y="{2}" dy="14" text-anchor="{3}">{4}</text>)",
                       x, top, bottom, value == 0 ? "start" : inner_anchor,
                       value == 0 ? label : label + (is_long ? " s" : " ms"));
  }
  return svg;
}

}  // namespace

std::string draw(const LaneChart& chart) {
  const double seconds = std::max(chart.seconds, 1e-6);
  const Axis axis(0, seconds);
  int y = line_height;
  std::string svg = fmt::format(R"(<text y="{}" font-weight="bold">{}</text>)", y, chart.title);
  if (!chart.simulated_link.empty()) {
    y += line_height;
    svg += fmt::format(R"(<text y="{}" fill="#9a4300">{}</text>)", y,
                       chart.simulated_link.shortened());
  }
  y += 6;

  const int first_lane = y + line_height;
  std::string lanes;
  for (size_t drawn = 0; const auto& [rank, lanes_of_rank] : chart.ranks) {
    if (++drawn > most_ranks_in_lanes) break;
    lanes += fmt::format(R"(<text x="3" y="{}">rank {}</text>)", y + 15, rank);
    y += line_height;
    for (const Lane& lane : lanes_of_rank) {
      lanes += painted(lane, axis, y) + for_each_width(labels_of(lane, axis, y, wide_lane),
                                                       labels_of(lane, axis, y, narrow_lane));
      y += line_height + 2;
    }
  }
  svg += time_axis(seconds, first_lane, y + 4) + lanes;
  y += line_height + 12;
  svg += for_each_width(legend_in_rows(chart.legend, y, 6), legend_in_rows(chart.legend, y, 3));
  y += 2 * line_height;

  return fmt::format(
             R"(<svg xmlns="http://www.w3.org/2000/svg" id="{}" class="lanes" width="900" )"
             R"(height="{}" role="img" aria-label="{}"><style>{}</style>)"
             R"(<rect width="100%" height="100%" fill="#fff"/>)"
             "\n<svg class=\"inner\" x=\"1%\" width=\"98%\">{}</svg></svg><!-- end of {} -->\n",
             chart.id, y, chart.title, lanes_stylesheet, svg, chart.id) +
         note_on_first(most_ranks_in_lanes, chart.ranks.size(), "rank");
}

}  // namespace lockstep::train::report
