#pragma once

#include <string>
#include <vector>

namespace lockstep::report {

struct Point {
  double x;
  double y;  ///< NaN leaves a gap.
};

struct Series {
  std::string name;
  std::vector<Point> points;
  size_t style = 0;  ///< Its place in `distinct_colours`. Each has its own dashes too.
};

struct LineChart {
  std::string title;
  std::string lesson;
  std::string x_label;  ///< x is a whole number.
  std::vector<Series> series;
  bool starts_at_zero = true;
  std::string y_unit{};
  std::string remark{};
};

/// A figure that takes any width, while its text keeps its size. Nothing, if there is no point.
std::string draw(const LineChart& chart);

}  // namespace lockstep::report
