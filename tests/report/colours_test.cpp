// Whether a reader can tell a legend's colours apart, with any of the kinds of colour blindness.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <gmock/gmock.h>

#include "report/html.h"
#include "report/report.h"
#include "support/temp_folder.h"

namespace lockstep::train::report {
namespace {

using Triple = std::array<double, 3>;
using Matrix = std::array<Triple, 3>;
using Legend = std::map<std::string, std::string>;  // A colour for each name.

/// In Oklab, where black and white are 1 apart, and a difference of 0.02 is just noticeable.
constexpr double least_in_lanes = 0.18;
/// There are eight of these colours, and dashes or a number go with each.
constexpr double least_between_runs = 0.12;

/// On linear RGB: normal vision, and full protanopia, deuteranopia and tritanopia as Machado,
/// Oliveira and Fernandes (2009) simulate them.
constexpr std::array<Matrix, 4> kinds_of_vision = {
    Matrix{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}},
    Matrix{{{0.1523, 1.0526, -0.2049}, {0.1145, 0.7863, 0.0992}, {-0.0039, -0.0481, 1.0520}}},
    Matrix{{{0.3673, 0.8606, -0.2280}, {0.2801, 0.6725, 0.0474}, {-0.0118, 0.0429, 0.9689}}},
    Matrix{{{1.2555, -0.0767, -0.1788}, {-0.0784, 0.9308, 0.1476}, {0.0047, 0.6914, 0.3039}}}};

Triple transformed(const Matrix& matrix, const Triple& x) {
  Triple y{};
  for (size_t i = 0; i < 3; ++i)
    y[i] = matrix[i][0] * x[0] + matrix[i][1] * x[1] + matrix[i][2] * x[2];
  return y;
}

/// Of "#rgb" or "#rrggbb".
Triple linear_rgb(std::string_view colour) {
  const size_t digits = colour.size() / 3;
  Triple rgb{};
  for (size_t i = 0; i < 3; ++i) {
    const double level =
        std::stoi(std::string(colour.substr(1 + i * digits, digits)), nullptr, 16) /
        (digits == 1 ? 15.0 : 255.0);
    rgb[i] = level <= 0.04045 ? level / 12.92 : std::pow((level + 0.055) / 1.055, 2.4);
  }
  return rgb;
}

Triple oklab(Triple rgb) {
  for (double& level : rgb) level = std::clamp(level, 0.0, 1.0);
  Triple cones = transformed(
      {{{0.4122, 0.5363, 0.0514}, {0.2119, 0.6807, 0.1074}, {0.0883, 0.2817, 0.6300}}}, rgb);
  for (double& response : cones) response = std::cbrt(response);
  return transformed(
      {{{0.2105, 0.7936, -0.0041}, {1.9780, -2.4286, 0.4506}, {0.0259, 0.7828, -0.8087}}}, cones);
}

/// For the reader to whom they look most alike.
double perceived_distance(std::string_view first, std::string_view second) {
  double least = INFINITY;
  for (const Matrix& vision : kinds_of_vision) {
    const Triple a = oklab(transformed(vision, linear_rgb(first)));
    const Triple b = oklab(transformed(vision, linear_rgb(second)));
    least = std::min(least, std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]));
  }
  return least;
}

/// As the Web Content Accessibility Guidelines define it.
double contrast_ratio(std::string_view first, std::string_view second) {
  const auto brightness = [](std::string_view colour) {
    const auto [red, green, blue] = linear_rgb(colour);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const double ratio = brightness(first) / brightness(second);
  return std::max(ratio, 1 / ratio);
}

void expect_apart(const Legend& legend, double least) {
  for (const auto& [name, fill] : legend) {
    for (const auto& [other_name, other_fill] : legend) {
      if (name >= other_name) continue;
      EXPECT_GE(perceived_distance(fill, other_fill), least) << name << " and " << other_name;
    }
  }
}

/// What stands between each `before` and the next `after`.
std::vector<std::string> all_between(const std::string& text, const std::string& before,
                                     const std::string& after) {
  std::vector<std::string> found;
  for (size_t at = 0; (at = text.find(before, at)) != std::string::npos;) {
    at += before.size();
    found.push_back(text.substr(at, text.find(after, at) - at));
  }
  return found;
}

Legend legend_in(const std::string& svg) {
  Legend legend;
  for (const std::string& entry : all_between(svg, R"(height="12" fill=")", "</text>"))
    legend[entry.substr(entry.rfind('>') + 1)] = entry.substr(0, entry.find('"'));
  return legend;
}

/// A chart from the report of a made-up run, whose step ends with two collectives in a row.
std::string lane_chart(const std::string& id) {
  const testing::TempFolder run;
  testing::write_file(run / "metrics.jsonl", R"({"kind":"epoch","epoch":1,"step":1,"loss":1,)"
                                             R"("time":[{"data":1,"compute":1,)"
                                             R"("communication":1,"waiting":1,"other":1}]})"
                                             "\n");
  testing::write_file(run / "trace.json", R"({"traceEvents":[
      {"ph":"X","cat":"backward","name":"","pid":0,"ts":0,"dur":500,"args":{"step":1}},
      {"ph":"X","cat":"collective","name":"a","pid":0,"ts":500,"dur":250,"args":{"step":1}},
      {"ph":"X","cat":"collective","name":"b","pid":0,"ts":750,"dur":250,"args":{"step":1}}]})");
  return all_between(html_for({run.path()}), "id=\"" + id + '"', "<!-- end of").at(0);
}

TEST(Colours, TheMeasureConfusesWhatAColourBlindReaderDoes) {
  EXPECT_NEAR(perceived_distance("#000", "#ffffff"), 1, 0.01);
  EXPECT_LT(perceived_distance("#d62728", "#2ca02c"), 0.05) << "red and green";
  EXPECT_NEAR(contrast_ratio("#000", "#fff"), 21, 0.01);
}

TEST(Colours, OfEachLegendStayApart) {
  for (const auto& [id, entries] : {std::pair("timeline", 6), {"time-split", 5}}) {
    const Legend legend = legend_in(lane_chart(id));
    EXPECT_EQ(legend.size(), entries) << id;
    expect_apart(legend, least_in_lanes);
  }
}

TEST(Colours, OfRunsAndRanksStayApartAndCanBeWrittenOn) {
  Legend legend;
  for (const Colour colour : distinct_colours) {
    legend[std::to_string(legend.size())] = colour.fill;
    EXPECT_GE(contrast_ratio(colour.fill, colour.ink), 4.5) << colour.fill;
  }
  expect_apart(legend, least_between_runs);
}

TEST(Colours, AGapPartsTwoCollectivesInTheLegendsColour) {
  const std::string svg = lane_chart("timeline");
  EXPECT_THAT(svg, ::testing::HasSubstr(legend_in(svg).at("collective") +
                                        R"(" stroke-width="2" d="M500 1h248M750 1h250")"));
}

TEST(Colours, OfTheTimelineInTheDocsAreTheReports) {
  const std::string svg = testing::read_file(DOCS_TIMELINE);
  const Legend legend = legend_in(svg);
  EXPECT_EQ(legend, legend_in(lane_chart("timeline")));
  const std::vector<std::string> painted = all_between(svg, R"(<path stroke=")", "\"");
  EXPECT_THAT(painted, ::testing::Not(::testing::IsEmpty()));
  for (const std::string& fill : painted)
    EXPECT_THAT(legend, ::testing::Contains(::testing::Pair(::testing::_, fill)));
}

}  // namespace
}  // namespace lockstep::train::report
