#pragma once

#include <string>
#include <vector>

#include "report/palette.h"
#include "report/text.h"

namespace lockstep::train::report {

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

struct LanesOfRank {
  int64_t rank;
  std::vector<Lane> lanes;
};

struct LegendEntry {
  std::string name;
  Colour colour;
};

struct LaneChart {
  std::string id;
  std::string title;
  Text simulated_link;
  double seconds;  ///< The length of the axis.
  std::vector<LegendEntry> legend;
  std::vector<LanesOfRank> ranks{};
};

/// Blocks of time along an axis, rank by rank, as an <svg> that is complete without the page. It
/// takes any width, while its text keeps its size. A note follows it if ranks are left out.
std::string draw(const LaneChart& chart);

}  // namespace lockstep::train::report
