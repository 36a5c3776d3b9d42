#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/html.h"

/// Each chart takes any width, while its text keeps its size.
namespace lockstep::train::report {

struct Point {
  double x;
  double y;  ///< NaN leaves a gap.
};

struct Range {
  double x;
  double low;
  double high;
};

struct Series {
  std::string name;
  std::vector<Point> points;
  size_t style = 0;           ///< Its place in `distinct_colours`. Each has its own dashes too.
  std::vector<Range> band{};  ///< Shaded behind the line. It is not thinned.
};

enum class Scale {
  from_zero,
  percent,  ///< Only the part that the curves cover.
  loss,     ///< Logarithmic if the end of a curve would otherwise lie flat on the floor.
};

struct LineChart {
  std::string title;
  std::string caption;
  std::string x_label;  ///< x is a whole number.
  std::vector<Series> series;
  Scale scale = Scale::from_zero;
  std::string remark{};
  bool x_doubles = false;  ///< From one tick to the next.
};

/// A <figure>. Nothing, if there is no point.
std::string draw(const LineChart& chart);

struct Block {
  double begin;  ///< In seconds.
  double end;
  Colour colour;
  std::vector<Text> labels;  ///< The first that fits is shown.
};

struct Lane {
  std::vector<Block> blocks{};      ///< By their beginning.
  bool has_labels_in_gaps = false;  ///< Beside a block that is too short for its own.
};

struct LegendEntry {
  std::string name;
  Colour colour;
};

struct LaneChart {
  std::string id;
  std::string title;
  Text simulated_link;
  double seconds = 0;  ///< The length of the axis.
  std::vector<LegendEntry> legend{};
  std::map<int64_t, std::vector<Lane>> ranks{};
};

/// Blocks of time along an axis, rank by rank, as an <svg> that is complete without the page. A
/// note follows it if ranks are left out.
std::string draw(const LaneChart& chart);

}  // namespace lockstep::train::report
