#include <algorithm>
#include <utility>

#include "report/charts.h"
#include "report/sections.h"

namespace lockstep::train::report {
namespace {

constexpr size_t most_listed_ranks = 256;

constexpr std::array<Colour, time_parts.size()> colour_of_part = {
    colour::brown, colour::blue, colour::orange, colour::grey, colour::black};

}  // namespace

const Record* last_timed_epoch(const Run& run) {
  const Record* timed = nullptr;
  for (const Record& epoch : run.epochs) {
    if (!epoch.seconds_by_rank.empty()) timed = &epoch;
  }
  return timed;
}

std::string time_split(const Run& run) {
  const Record* timed = last_timed_epoch(run);
  if (timed == nullptr) return "";
  LaneChart chart{.id = "time-split",
                  .title = fmt::format("Training in epoch {}", grouped(timed->epoch)),
                  .simulated_link = run.simulated_link};
  Cells headings = {"Rank"};
  for (size_t part = 0; part < time_parts.size(); ++part) {
    chart.legend.push_back({time_parts[part], colour_of_part[part]});
    headings.emplace_back(time_parts[part]);
  }
  std::vector<Cells> rows;
  for (int64_t rank = 0; const auto& seconds : timed->seconds_by_rank) {
    Cells& row = rows.emplace_back(1, grouped(rank));
    Lane& bar = chart.ranks[rank++].emplace_back();
    double end = 0;
    for (size_t part = 0; part < time_parts.size(); ++part) {
      const double begin = std::exchange(end, end + seconds[part]);
      const std::string& duration = row.emplace_back(as_duration(seconds[part]));
      const Text label(fmt::format("{} {}", time_parts[part], duration));
      bar.blocks.push_back({begin, end, colour_of_part[part], {label, Text(duration)}});
    }
    chart.seconds = std::max(chart.seconds, end);
  }
  return section(
      "Where the time went",
      "Communication is the time in collectives that computing did not hide, and waiting is time "
      "lost to a slower rank. If one rank hardly waits while the others do, it is the straggler.",
      draw(chart) + collapsed("The same in numbers",
                              table("numbers results", headings, rows, most_listed_ranks, "rank")));
}

}  // namespace lockstep::train::report
