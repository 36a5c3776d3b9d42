#include <algorithm>
#include <array>
#include <cstdio>

#include <fmt/format.h>

#include "bench/result.h"
#include "text/format.h"

namespace lockstep::cli::bench {
namespace {

using train::as_duration;
using train::three_digits;

std::string whole(double value) {
  return fmt::format("{:.0f}", value);
}

struct Column {
  std::string_view kinds;
  std::string_view title;
  const char* figure;
  double unit;
  std::string (*format)(double);
  const char* suffix = "";
};

constexpr auto columns = std::to_array<Column>({
    {"step loader", "images/s", "images_per_second", 1, three_digits},
    {"step op peak", "GFLOP/s", "flop_per_second", 1e9, three_digits},
    {"step op", "of peak", "share_of_peak", 0.01, whole, "%"},
    {"op", "GB/s", "bytes_per_second", 1e9, three_digits},
    {"op", "per step", "calls_per_step", 1, whole},
    {"all-reduce", "MB/s", "bytes_per_second", 1e6, three_digits},
    {"all-reduce", "bus MB/s", "bus_bytes_per_second", 1e6, three_digits},
    {"step", "RSS MiB", "peak_resident_bytes", 1 << 20, whole},
    {"step", "tensor MiB", "peak_tensor_bytes", 1 << 20, whole},
});

void print_parts(const Numbers& parts) {
  std::string line;
  for (const char* name : {"data", "forward", "backward", "communication", "optimizer"})
    line += fmt::format("{} {} {}", line.empty() ? "=" : " +", name, as_duration(parts.at(name)));
  fmt::print("    {}\n", line);
}

}  // namespace

void print_result(const Result& result, bool with_heading) {
  const int label_width = result.kind == "op" ? 49 : 32;
  std::string heading = fmt::format("{:{}}", result.kind, label_width);
  std::string row = fmt::format("{:{}}", "  " + result.name, label_width);
  const auto add = [&](std::string_view title, const std::string& text, size_t least_width) {
    const size_t width = std::max(title.size(), least_width);
    heading += fmt::format("  {:>{}}", title, width);
    row += fmt::format("  {:>{}}", text, width);
  };
  const Timing& time = result.seconds;
  add("median", as_duration(time.median), 8);
  add("spread", whole(100 * (time.upper_quartile - time.lower_quartile) / time.median) + "%", 6);
  for (const auto& [kinds, title, figure, unit, format, suffix] : columns) {
    if (kinds.find(result.kind) == std::string_view::npos) continue;
    const auto found = result.figures.find(figure);
    add(title, found == result.figures.end() ? "" : format(found->second / unit) + suffix, 6);
  }
  if (with_heading) fmt::print("\n{}\n", heading);
  fmt::print("{}\n", row.erase(row.find_last_not_of(' ') + 1));
  if (!result.parts.empty()) print_parts(result.parts);
  std::fflush(stdout);
}

}  // namespace lockstep::cli::bench
