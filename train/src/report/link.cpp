#include <cmath>

#include "explain/bottleneck.h"
#include "report/sections.h"

namespace lockstep::train::report {
namespace {

std::string bytes_in_words(const Run& run) {
  const double bytes = run.outcome.bytes_sent_per_step;
  if (std::isnan(bytes) || bytes < 0 || bytes > 0x1p62) return "";
  const Text compress = run.setting("compress");
  return paragraph(fmt::format(
      "Rank 0 sent <b>{}</b> in a step, on average{}.", as_exact_size(std::llround(bytes)),
      compress.empty() || compress == Text("none")
          ? ""
          : fmt::format(", with <code>--compress {}</code>", compress.shortened())));
}

std::string bottleneck_in(const Record& epoch) {
  std::vector<TimeSplit> by_rank;
  by_rank.reserve(epoch.seconds_by_rank.size());
  for (const auto& [data, compute, communication, waiting, other] : epoch.seconds_by_rank)
    by_rank.push_back({data, compute, communication, waiting, other});
  const std::string straggler = fmt::format("{}", Text(straggler_in_words(by_rank)));
  return paragraph(epoch.link_advice.empty()
                       ? straggler
                       : straggler + " " + epoch.link_advice.shortened(1000).escaped());
}

}  // namespace

std::string link_use(const Run& run) {
  if (run.world_size <= 1 || run.is_evaluation()) return "";
  const Record* timed = last_timed_epoch(run);
  if (timed != nullptr && timed->seconds_by_rank.size() > 1)
    return section("The link", "", bytes_in_words(run) + bottleneck_in(*timed));
  const std::string bytes = bytes_in_words(run);
  if (bytes.empty()) return "";
  return section("The link", "",
                 bytes + note("Run with <code>--explain</code> to learn here whether a rank is a "
                              "straggler, and whether a flag such as <code>--compress</code> would "
                              "help on this link."));
}

}  // namespace lockstep::train::report
