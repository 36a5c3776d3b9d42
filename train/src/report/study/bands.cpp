#include <algorithm>
#include <cmath>
#include <functional>

#include "report/sections.h"
#include "report/study/study.h"

namespace lockstep::train::report {
namespace {

using Curve = std::vector<Point>;
using CurveOf = std::function<Curve(const Trial&)>;

constexpr double most_points_in_band = 120;
constexpr size_t most_groups_with_curves = 8 * distinct_colours.size();

/// The runs may have logged at different steps, so they are averaged over stretches of x. Each
/// stretch is long enough to hold a point of every run.
double stretch_for(const std::vector<Curve>& curves) {
  double widest_gap = 1;
  double end = 0;
  for (const Curve& curve : curves) {
    if (curve.size() == 1) widest_gap = std::max(widest_gap, curve.front().x);
    for (size_t i = 1; i < curve.size(); ++i)
      widest_gap = std::max(widest_gap, curve[i].x - curve[i - 1].x);
    end = std::max(end, curve.back().x);
  }
  return widest_gap * std::max(1.0, std::ceil(end / widest_gap / most_points_in_band));
}

/// The curve's mean point in each stretch, by the stretch's number.
std::map<double, Point> means_in_stretches(const Curve& curve, double stretch) {
  std::map<double, Point> means;
  for (auto point = curve.begin(); point != curve.end();) {
    const double number = std::ceil(point->x / stretch);
    Point sum{0, 0};
    double count = 0;
    for (; point != curve.end() && std::ceil(point->x / stretch) == number; ++point, ++count)
      sum = {sum.x + point->x, sum.y + point->y};
    means[number] = {sum.x / count, sum.y / count};
  }
  return means;
}

Series mean_curve(const Study& study, size_t g, const CurveOf& curve_of) {
  std::vector<Curve> curves;
  for (const Trial& trial : study.groups[g].counted) {
    Curve curve = curve_of(trial);
    std::erase_if(curve, [](Point point) { return std::isnan(point.y); });
    if (!curve.empty()) curves.push_back(std::move(curve));
  }
  const double stretch = stretch_for(curves);
  std::map<double, std::pair<std::vector<double>, std::vector<double>>> stretches;
  for (const Curve& curve : curves) {
    for (const auto& [number, point] : means_in_stretches(curve, stretch)) {
      stretches[number].first.push_back(point.x);
      stretches[number].second.push_back(point.y);
    }
  }
  Series series{group_badge(g), {}, g % distinct_colours.size()};
  for (const auto& [number, values] : stretches) {
    const auto& [xs, ys] = values;
    if (ys.size() < curves.size()) continue;  // The mean would jump where a run has ended.
    const double x = estimate_from(xs).mean;
    const auto [count, mean, deviation] = estimate_from(ys);
    series.points.push_back({x, mean});
    const auto [least, most] = std::ranges::minmax(ys);
    if (count > 1)
      series.band.push_back(
          {x, std::max(mean - deviation, least), std::min(mean + deviation, most)});
  }
  return series;
}

double peak_of(const Series& series) {
  return series.points.empty() ? 0 : std::ranges::max(series.points, {}, &Point::y).y;
}

/// Takes out each curve that would flatten the others, and says so.
void drop_exploded(LineChart& chart) {
  constexpr double most_times_lowest_peak = 100;
  double lowest = HUGE_VAL;
  for (const Series& series : chart.series) {
    if (const double peak = peak_of(series); peak > 0) lowest = std::min(lowest, peak);
  }
  for (Series& series : chart.series) {
    const double peak = peak_of(series);
    if (peak <= most_times_lowest_peak * lowest) continue;
    chart.remark +=
        note(fmt::format("{} is not drawn: it reaches {}.", series.name, rounded(peak)));
    series.points.clear();
  }
}

std::string charts_of_groups(const Study& study, size_t begin, size_t end) {
  const auto plot = [&](LineChart chart, const CurveOf& curve_of) -> std::string {
    for (size_t g = begin; g < end; ++g) chart.series.push_back(mean_curve(study, g, curve_of));
    if (chart.scale == Scale::loss) drop_exploded(chart);
    const auto is_line = [](const Series& series) { return series.points.size() > 1; };
    return std::ranges::any_of(chart.series, is_line) ? draw(chart) : "";
  };
  std::string charts = plot({"Training loss", "", "step", {}, Scale::loss},
                            [](const Trial& trial) { return trial.training_loss; });
  charts += plot({"Validation loss", "", "epoch", {}, Scale::loss},
                 [](const Trial& trial) { return validation_loss(trial.run, &Record::epoch); });
  for (const Measure& measure : study.measures) {
    if (!measure.metric || !measure.is_headline || measure.source != Measure::Source::validation)
      continue;
    const Scale scale = measure.is_accuracy() ? Scale::percent : Scale::from_zero;
    charts += plot({measure.title.escaped(), "", "epoch", {}, scale},
                   [&](const Trial& trial) { return by_epoch(trial.run, *measure.metric); });
  }
  return charts.empty() ? "" : fmt::format("<div class=\"columns\">\n{}</div>\n", charts);
}

}  // namespace

std::string study_curves(const Study& study) {
  const size_t shown = std::min(study.groups.size(), most_groups_with_curves);
  std::string html;
  for (size_t begin = 0; begin < shown; begin += distinct_colours.size()) {
    const size_t end = std::min(begin + distinct_colours.size(), shown);
    const std::string charts = charts_of_groups(study, begin, end);
    const std::string title = end == begin + 1 ? fmt::format("Group {}", end)
                                               : fmt::format("Groups {} to {}", begin + 1, end);
    html += begin == 0 || charts.empty() ? charts : collapsed(title, charts);
  }
  if (html.empty()) return "";
  return section("Learning, over the seeds",
                 "A line is a group's mean, as far as its shortest run goes. Its band reaches one "
                 "deviation to each side, but not past the lowest or highest run.",
                 html + note_on_first(shown, study.groups.size(), "group"));
}

}  // namespace lockstep::train::report
