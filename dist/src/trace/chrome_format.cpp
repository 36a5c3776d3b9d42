#include <cmath>

#include <fmt/ranges.h>

#include "lockstep/dist/trace.h"

namespace lockstep::dist {
namespace {

std::string json_string(const std::string& text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const bool is_special = letter == '"' || letter == '\\' || static_cast<uint8_t>(letter) < 0x20;
    quoted += is_special ? fmt::format("\\u{:04x}", int{letter}) : std::string(1, letter);
  }
  return quoted + '"';
}

std::string naming(const char* what, size_t rank, size_t track, const std::string& name) {
  return fmt::format(R"({{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":{}}}}})",
                     what, rank, track, json_string(name));
}

/// Whole microseconds, so that spans which touch do not overlap by a rounding error.
std::string event(const Span& span, size_t rank, size_t collective_track) {
  const int64_t begin = std::llround(span.begin * 1e6);
  const bool is_collective = span.activity == Activity::collective;
  return fmt::format(
      R"({{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{},"dur":{},"args":{{"step":{}{}}}}})",
      to_string(span.activity), json_string(span.name), rank,
      is_collective ? collective_track : rank, begin, std::llround(span.end * 1e6) - begin,
      span.step, is_collective ? fmt::format(R"(,"bytes":{})", span.bytes) : "");
}

}  // namespace

std::string to_string(Activity activity) {
  switch (activity) {
    case Activity::data: return "data";
    case Activity::forward: return "forward";
    case Activity::backward: return "backward";
    case Activity::optimizer: return "optimizer";
    case Activity::wait: return "wait";
    case Activity::collective: break;
  }
  return "collective";
}

std::string to_chrome_trace(const Trace& trace) {
  const auto& [spans_by_rank, remark] = trace;
  std::vector<std::string> events;
  for (size_t rank = 0; rank < spans_by_rank.size(); ++rank) {
    // Perfetto shows first the thread that has its process's number.
    const size_t collective_track = spans_by_rank.size() + rank;
    events.push_back(naming("process", rank, rank,
                            fmt::format("rank {}{}{}", rank, remark.empty() ? "" : ", ", remark)));
    events.push_back(naming("thread", rank, rank, "work"));
    events.push_back(naming("thread", rank, collective_track, "collectives"));
    for (const Span& span : spans_by_rank[rank])
      events.push_back(event(span, rank, collective_track));
  }
  return fmt::format(R"({{"displayTimeUnit":"ms","otherData":{{"remark":{}}},"traceEvents":[)"
                     "\n{}\n]}}\n",
                     json_string(remark), fmt::join(events, ",\n"));
}

}  // namespace lockstep::dist
