#include <algorithm>

#include "report/html.h"
#include "report/lanes.h"
#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_listed_ranks = 256;

constexpr std::array<Colour, time_parts.size()> colour_of_part = {
    colour::green, colour::blue, colour::orange, colour::grey, colour::black};

LanesOfRank bar_of(int64_t rank, const std::array<double, time_parts.size()>& seconds) {
  Lane lane;
  double begin = 0;
  for (size_t part = 0; part < time_parts.size(); begin += seconds[part++]) {
    const std::string duration = as_duration(seconds[part]);
    lane.blocks.push_back(
        {begin,
         begin + seconds[part],
         colour_of_part[part],
         {Text(fmt::format("{} {}", time_parts[part], duration)), Text(duration)}});
  }
  return {rank, {lane}};
}

}  // namespace

std::string time_split(const Run& run) {
  const auto& [epoch, seconds_by_rank] = run.time;
  if (seconds_by_rank.empty()) return "";
  LaneChart chart{.id = "time-split",
                  .title = fmt::format("Training in epoch {}", grouped(epoch)),
                  .simulated_link = run.simulated_link,
                  .seconds = 0,
                  .legend = {}};
  Cells headings = {"Rank"};
  for (size_t part = 0; part < time_parts.size(); ++part) {
    chart.legend.push_back({time_parts[part], colour_of_part[part]});
    headings.emplace_back(time_parts[part]);
  }
  std::vector<Cells> rows;
  for (int64_t rank = 0; const auto& seconds : seconds_by_rank) {
    chart.ranks.push_back(bar_of(rank, seconds));
    chart.seconds = std::max(chart.seconds, chart.ranks.back().lanes[0].blocks.back().end);
    if (rows.size() < most_listed_ranks) {
      rows.push_back({grouped(rank)});
      for (const double part : seconds) rows.back().push_back(as_duration(part));
    }
    ++rank;
  }
  return section(
      "Where the time went",
      "Communication is the time in collectives that computing did not hide, and waiting is time "
      "lost to a slower rank. If one rank hardly waits while the others do, it is the straggler.",
      draw(chart) + collapsed("The same in numbers",
                              table("numbers results", headings, rows) +
                                  note_on_first(rows.size(), seconds_by_rank.size(), "rank")));
}

}  // namespace lockstep::train::report
