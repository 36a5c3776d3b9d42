#include <algorithm>
#include <cmath>
#include <limits>

#include "report/axis.h"
#include "report/charts.h"

namespace lockstep::train::report {
namespace {

constexpr int plot_height = 190;
constexpr size_t most_points = 400;
constexpr size_t most_points_with_dots = 15;

/// Dashes let one curve show through another, as when two runs have the same bits.
constexpr std::array<std::string_view, distinct_colours.size()> dashes = {
    "none", "7 4", "2 3", "10 3 2 3", "4 6", "14 4", "2 7", "6 2 2 2 2 2"};

struct Extent {
  void add(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }

  double low = std::numeric_limits<double>::infinity();
  double high = -low;
};

/// Replaces each `group` points in a row by their mean.
std::vector<Point> thinned(const std::vector<Point>& points, size_t group) {
  std::vector<Point> means;
  for (size_t first = 0; first < points.size(); first += group) {
    Point sum{0, 0};
    double count = 0;
    for (size_t i = first; i < std::min(first + group, points.size()); ++i) {
      if (std::isnan(points[i].y)) continue;
      sum = {sum.x + points[i].x, sum.y + points[i].y};
      ++count;
    }
    means.push_back(count > 0 ? Point{sum.x / count, sum.y / count} : points[first]);
  }
  return means;
}

Axis linear_axis(Scale scale, Extent ys) {
  // With 99 in it, an axis does not make room above a lone 100%.
  ys.add(scale == Scale::percent ? std::min(ys.low, 99.0) : 0);
  return Axis(ys.low, ys.high).widened();
}

std::string stroke_of(const Series& series) {
  return fmt::format(R"(fill="none" stroke="{}" stroke-width="2" stroke-dasharray="{}")",
                     distinct_colours.at(series.style).fill, dashes.at(series.style));
}

std::string legend_of(const std::vector<Series>& all) {
  std::string entries;
  for (const Series& series : all) {
    entries += fmt::format(
        R"(<span><svg width="28" height="8"><path d="M0 4h28" {}/></svg><span>{}</span></span>)",
        stroke_of(series), series.name);
  }
  return fmt::format("<div class=\"legend\">{}</div>\n", entries);
}

std::string grid_of(const LineChart& chart, const Axis& x, const Axis& y) {
  std::string svg;
  for (const auto& [value, label] : y.ticks()) {
    svg += fmt::format(R"(<line x2="100%" y1="{0:.0f}.5" y2="{0:.0f}.5" stroke="#e4e7eb"/>)"
                       R"(<text x="-8" y="{0:.0f}" dy="4" text-anchor="end">{1}{2}</text>)",
                       plot_height * std::abs(1 - y.share(value)), label,
                       chart.scale == Scale::percent ? "%" : "");
  }
  for (const auto& [value, label] : x.ticks()) {
    svg += fmt::format(R"(<line x1="{0:.1f}%" x2="{0:.1f}%" y1="{1}" y2="{2}" stroke="#8a929c"/>)"
                       R"(<text x="{0:.1f}%" y="{2}" dy="14" text-anchor="middle">{3}</text>)",
                       100 * x.share(value), plot_height, plot_height + 5, label);
  }
  return svg + fmt::format(R"(<text x="50%" y="{}" text-anchor="middle">{}</text>)",
                           plot_height + 36, chart.x_label);
}

/// Its outline shows even a band of one point.
std::string band_of(const Series& series, const Axis& x, const Axis& y) {
  if (series.band.empty()) return "";
  std::string path;
  const auto add_corner = [&](double at, double value) {
    path += fmt::format("{}{:.2f} {:.1f}", path.empty() ? 'M' : 'L', 100 * x.share(at),
                        plot_height * (1 - y.share(value)));
  };
  for (const Range& range : series.band) add_corner(range.x, range.high);
  for (size_t i = series.band.size(); i-- > 0;) add_corner(series.band[i].x, series.band[i].low);
  return fmt::format(R"(<svg viewBox="0 0 100 {0}" preserveAspectRatio="none"><path class="band" )"
                     R"(d="{1}Z" fill="{2}" stroke="{2}" stroke-width="{3}"/></svg>)",
                     plot_height, path, distinct_colours.at(series.style).fill,
                     series.band.size() == 1 ? 8 : 0);
}

/// The line lies in an inner <svg> that stretches. Dots, like text, are placed by percentages.
std::string curve_of(const Series& series, const Axis& x, const Axis& y) {
  const std::vector<Point>& points = series.points;
  const auto is_known = [&](size_t i) { return i < points.size() && !std::isnan(points[i].y); };
  std::string path;
  std::string dots;
  for (size_t i = 0; i < points.size(); ++i) {
    if (!is_known(i)) continue;
    const double left = 100 * x.share(points[i].x);
    const double top = plot_height * (1 - y.share(points[i].y));
    const bool goes_on = i > 0 && is_known(i - 1);
    path += fmt::format("{}{:.2f} {:.1f}", goes_on ? 'L' : 'M', left, top);
    if (points.size() <= most_points_with_dots || (!goes_on && !is_known(i + 1))) {
      // Later dots are smaller, and so leave a rim of those below.
      dots += fmt::format(R"(<circle cx="{:.2f}%" cy="{:.1f}" r="{:.1f}"/>)", left, top,
                          2 + 2 / static_cast<double>(series.style + 1));
    }
  }
  return fmt::format(R"(<svg viewBox="0 0 100 {}" preserveAspectRatio="none"><path d="{}" {} )"
                     R"(stroke-linejoin="round" vector-effect="non-scaling-stroke"/></svg>)"
                     "<g fill=\"{}\">{}</g>\n",
                     plot_height, path, stroke_of(series), distinct_colours.at(series.style).fill,
                     dots);
}

}  // namespace

std::string draw(const LineChart& chart) {
  std::vector<Series> shown;
  size_t largest_group = 1;
  Extent xs;
  Extent ys;
  for (const auto& [name, points, style, band] : chart.series) {
    if (std::ranges::all_of(points, [](Point point) { return std::isnan(point.y); })) continue;
    const size_t group = (points.size() + most_points - 1) / most_points;
    largest_group = std::max(largest_group, group);
    shown.push_back({name, thinned(points, group), style, band});
    for (const Range& range : band) {
      ys.add(range.low);
      ys.add(range.high);
    }
    xs.add(points.front().x);
    xs.add(points.back().x);
    for (const Point& point : shown.back().points) {
      xs.add(point.x);
      if (!std::isnan(point.y)) ys.add(point.y);
    }
  }
  if (shown.empty()) return "";
  if (!chart.x_doubles && xs.low < xs.high / 4 && xs.high > 10) xs.add(0);

  const Axis x = chart.x_doubles ? Axis::doubling(xs.low, xs.high) : Axis(xs.low, xs.high, 1);
  const bool is_logarithmic = chart.scale == Scale::loss && ys.low > 1e-40 && ys.high > 20 * ys.low;
  const Axis y =
      is_logarithmic ? Axis::logarithmic(ys.low, ys.high).widened() : linear_axis(chart.scale, ys);
  std::string plot = grid_of(chart, x, y);
  for (const Series& series : shown) plot += band_of(series, x, y);
  for (const Series& series : shown) plot += curve_of(series, x, y);
  std::string how_to_read = is_logarithmic ? "The scale is logarithmic. " : "";
  if (largest_group > 1) {
    how_to_read += fmt::format("A point is the mean of up to {} in a row.",
                               counted(static_cast<int64_t>(largest_group), "value"));
  }
  return fmt::format(
      "<figure><figcaption><h3>{0}</h3>{1}{2}{3}</figcaption>\n{4}"
      "<svg class=\"chart\" height=\"{5}\" role=\"img\" aria-label=\"{0}\">{6}</svg></figure>\n",
      chart.title, note(chart.caption), note(how_to_read), chart.remark, legend_of(shown),
      plot_height, plot);
}

}  // namespace lockstep::train::report
