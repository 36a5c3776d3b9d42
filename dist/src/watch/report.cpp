#include "watch/report.h"

#include "rendezvous/frames.h"

namespace lockstep::dist::internal {

std::string encode(const Report& report) {
  return pack({std::to_string(static_cast<int>(report.phase)), std::to_string(report.started),
               std::to_string(report.finished), report.operation, report.complaint, report.holdup,
               report.verdict});
}

Report parse_report(std::string_view bytes) {
  const auto [phase, started, finished, operation, complaint, holdup, verdict] = unpack<7>(bytes);
  lockstep::internal::require(parse_count(phase) <= static_cast<int>(Report::Phase::failed),
                              "a rank reports an unknown phase");
  return {.phase = static_cast<Report::Phase>(parse_count(phase)),
          .started = parse_count(started),
          .finished = parse_count(finished),
          .operation = operation,
          .complaint = complaint,
          .holdup = holdup,
          .verdict = verdict};
}

}  // namespace lockstep::dist::internal
