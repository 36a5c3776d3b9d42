#include <algorithm>
#include <cmath>

#include "lockstep/internal/check.h"
#include "lockstep/internal/escape.h"

#include "bench/result.h"
#include "options/flag.h"
#include "text/format.h"

namespace lockstep::cli::bench {
namespace {

using internal::escape_controls;

std::string title_of(const Result& result) {
  return escape_controls(result.kind + " " + result.name);
}

const Result* counterpart_of(const Result& result, const Report& other) {
  const auto found = std::ranges::find_if(other.results, [&](const Result& candidate) {
    return candidate.kind == result.kind && candidate.name == result.name;
  });
  return found == other.results.end() ? nullptr : &*found;
}

/// A line for each key whose values differ.
std::string differences(Values before, Values after) {
  for (const auto& [key, value] : after) before.try_emplace(key);
  std::string lines;
  for (const auto& [key, value] : before) {
    if (value == after[key]) continue;
    lines += fmt::format("    {}: {} -> {}\n", escape_controls(key),
                         escape_controls(train::to_string(value)),
                         escape_controls(train::to_string(after[key])));
  }
  return lines;
}

/// As a ratio, so that swapping the files changes no verdict.
bool differ(double before, double after, double threshold) {
  return std::max(before, after) > std::min(before, after) * (1 + threshold);
}

/// One slow sample moves neither the median nor the quartiles.
bool is_beyond_noise(const Timing& before, const Timing& after, double threshold) {
  const bool overlap = before.lower_quartile <= after.upper_quartile &&
                       after.lower_quartile <= before.upper_quartile;
  return !overlap && differ(before.median, after.median, threshold);
}

/// The parts that moved by more than half the threshold's share of the whole step.
std::string changed_parts(const Result& before, const Result& after, double threshold) {
  std::string lines;
  for (const auto& [name, earlier] : before.parts) {
    const auto later = after.parts.find(name);
    if (later == after.parts.end() ||
        std::abs(later->second - earlier) <= before.seconds.median * threshold / 2)
      continue;
    lines += fmt::format("    {}: {} -> {}\n", escape_controls(name), train::as_duration(earlier),
                         train::as_duration(later->second));
  }
  return lines;
}

std::string changed_memory(const Result& before, const Result& after, double threshold) {
  std::string lines;
  for (const auto& [key, words] : {std::pair("peak_resident_bytes", "peak resident memory"),
                                   {"peak_tensor_bytes", "peak tensor memory"}}) {
    if (!before.figures.contains(key) || !after.figures.contains(key)) continue;
    const double earlier = before.figures.at(key) / (1 << 20);
    const double later = after.figures.at(key) / (1 << 20);
    if (differ(earlier, later, threshold))
      lines += fmt::format("    {}: {:.1f} MiB -> {:.1f} MiB\n", words, earlier, later);
  }
  return lines;
}

/// Returns the verdict. Prints nothing for a pair with nothing to tell.
std::string compare_pair(const Result& before, const Result& after, double threshold) {
  const double earlier = before.seconds.median;
  const double later = after.seconds.median;
  std::string verdict = "within noise";
  std::string ratio;
  std::string details =
      differences(before.config, after.config) + changed_memory(before, after, threshold);
  if (is_beyond_noise(before.seconds, after.seconds, threshold)) {
    verdict = later < earlier ? "faster" : "slower";
    ratio = fmt::format("{:.2f}x ", std::max(earlier / later, later / earlier));
    details += changed_parts(before, after, threshold);
    if (before.kind == "peak") details += "    the machine itself was not equally fast\n";
  }
  if (!ratio.empty() || !details.empty()) {
    fmt::print("{}: {} -> {}, {}{}\n{}", title_of(before), train::as_duration(earlier),
               train::as_duration(later), ratio, verdict, details);
  }
  return verdict;
}

void list_unmatched(const Report& report, const Report& other, const std::string& path) {
  for (const Result& result : report.results) {
    if (!counterpart_of(result, other)) fmt::print("{}: only in {}\n", title_of(result), path);
  }
}

}  // namespace

void compare(const std::string& before_path, const std::string& after_path, double threshold) {
  const Report before = read_report(before_path);
  const Report after = read_report(after_path);
  // The peak comes with the other results, and alone tells nothing that was asked for.
  const auto is_shared = [&](const Result& result) {
    return result.kind != "peak" && counterpart_of(result, after) != nullptr;
  };
  if (std::ranges::none_of(before.results, is_shared))
    internal::reject("{} and {} have no measurement in common", before_path, after_path);

  const std::string lines = differences(before.environment, after.environment);
  if (!lines.empty()) fmt::print("The environments differ:\n{}\n", lines);
  std::map<std::string, int> tally;
  for (const Result& result : before.results) {
    if (const Result* later = counterpart_of(result, after))
      ++tally[compare_pair(result, *later, threshold)];
  }
  list_unmatched(before, after, before_path);
  list_unmatched(after, before, after_path);
  fmt::print("{} faster, {} slower, {} within noise\n", tally["faster"], tally["slower"],
             tally["within noise"]);
}

}  // namespace lockstep::cli::bench
