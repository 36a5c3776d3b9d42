#pragma once

#include <string>
#include <vector>

namespace lockstep::train::report {

struct Point {
  double x;
  double y;  ///< NaN leaves a gap.
};

struct Series {
  std::string name;
  std::vector<Point> points;
  size_t style = 0;  ///< Its place in `distinct_colours`. Each has its own dashes too.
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
};

/// A figure that takes any width, while its text keeps its size. Nothing, if there is no point.
std::string draw(const LineChart& chart);

}  // namespace lockstep::train::report
