#include "heartbeat/heartbeat.h"

#include "rendezvous/frames.h"

namespace lockstep::dist::internal {

std::string encode(const Heartbeat& heartbeat) {
  return pack({std::to_string(static_cast<int>(heartbeat.phase)), std::to_string(heartbeat.started),
               std::to_string(heartbeat.finished), heartbeat.operation, heartbeat.local_error,
               heartbeat.stragglers, heartbeat.group_error, heartbeat.connection, heartbeat.stall,
               heartbeat.is_downloading ? "1" : ""});
}

Heartbeat parse_heartbeat(std::string_view bytes) {
  const auto [phase, started, finished, operation, local_error, stragglers, group_error, connection,
              stall, is_downloading] = unpack<10>(bytes);
  lockstep::internal::require(parse_count(phase) <= static_cast<int>(Heartbeat::Phase::failed),
                              "a rank reports an unknown phase");
  return {.phase = static_cast<Heartbeat::Phase>(parse_count(phase)),
          .started = parse_count(started),
          .finished = parse_count(finished),
          .operation = operation,
          .local_error = local_error,
          .stragglers = stragglers,
          .group_error = group_error,
          .connection = connection,
          .stall = stall,
          .is_downloading = !is_downloading.empty()};
}

}  // namespace lockstep::dist::internal
