#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include "bench/result.h"
#include "text/format.h"

namespace lockstep::cli::bench {
namespace {

using train::as_duration;
using train::three_digits;

struct Cell {
  std::string title;
  std::string text;
};

std::vector<Cell> cells_of(const Result& result) {
  const Timing& timing = result.seconds;
  const double spread = (timing.upper_quartile - timing.lower_quartile) / timing.median;
  std::vector<Cell> cells = {{"median", as_duration(timing.median)},
                             {"spread", fmt::format("{:.0f}%", 100 * spread)}};
  const auto add = [&](const char* title, const char* key, const auto& format) {
    const auto found = result.figures.find(key);
    cells.push_back({title, found == result.figures.end() ? "" : format(found->second)});
  };
  const auto plain = [](double value) { return fmt::format("{:.0f}", value); };
  const auto mega = [](double value) { return three_digits(value / 1e6); };
  const auto giga = [](double value) { return three_digits(value / 1e9); };
  const auto percent = [](double value) { return fmt::format("{:.0f}%", 100 * value); };
  const auto mib = [](double value) { return fmt::format("{:.0f}", value / (1 << 20)); };

  const std::string& kind = result.kind;
  if (kind == "step" || kind == "loader") add("images/s", "images_per_second", three_digits);
  if (kind == "step" || kind == "op" || kind == "peak") add("GFLOP/s", "flop_per_second", giga);
  if (kind == "step" || kind == "op") add("of peak", "share_of_peak", percent);
  if (kind == "op") {
    add("GB/s", "bytes_per_second", giga);
    add("per step", "calls_per_step", plain);
  }
  if (kind == "all-reduce") {
    add("MB/s", "bytes_per_second", mega);
    add("bus MB/s", "bus_bytes_per_second", mega);
  }
  if (kind == "step") {
    add("RSS MiB", "peak_resident_bytes", mib);
    add("tensor MiB", "peak_tensor_bytes", mib);
  }
  return cells;
}

void print_row(const std::string& label, int label_width, const std::vector<Cell>& cells,
               std::string Cell::*content) {
  std::string line = fmt::format("{:{}}", label, label_width);
  for (const Cell& cell : cells) {
    const size_t width = cell.title == "median" ? 8 : cell.title.size();
    line += fmt::format("  {:>{}}", cell.*content, std::max<size_t>(width, 6));
  }
  fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
}

void print_parts(const Numbers& parts) {
  std::string line;
  for (const char* name : {"data", "forward", "backward", "communication", "optimizer"})
    line += fmt::format("{} {} {}", line.empty() ? "=" : " +", name, as_duration(parts.at(name)));
  fmt::print("    {}\n", line);
}

}  // namespace

void print_result(const Result& result, bool with_heading) {
  const int label_width = result.kind == "op" ? 49 : 32;
  const std::vector<Cell> cells = cells_of(result);
  if (with_heading) {
    fmt::print("\n");
    print_row(result.kind, label_width, cells, &Cell::title);
  }
  print_row("  " + result.name, label_width, cells, &Cell::text);
  if (!result.parts.empty()) print_parts(result.parts);
  std::fflush(stdout);
}

}  // namespace lockstep::cli::bench
