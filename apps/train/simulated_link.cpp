#include "train/simulated_link.h"

#include <vector>

#include <fmt/ranges.h>

namespace lockstep::train {

std::optional<dist::LinkOptions> simulated_link(const Config& config) {
  if (!config.simulated_latency_ms && !config.simulated_mbps) return std::nullopt;
  dist::LinkOptions link{.latency = std::chrono::duration<double, std::milli>(
                             config.simulated_latency_ms.value_or(0))};
  if (config.simulated_mbps) link.megabits_per_second = *config.simulated_mbps;
  return link;
}

std::string describe_link(const Config& config, int world_size) {
  std::vector<std::string> limits;
  if (config.simulated_latency_ms)
    limits.push_back(fmt::format("{:g} ms", *config.simulated_latency_ms));
  if (config.simulated_mbps) limits.push_back(fmt::format("{:g} Mbit/s", *config.simulated_mbps));
  if (limits.empty() || world_size == 1) return {};
  return fmt::format("simulated link of {}", fmt::join(limits, " and "));
}

}  // namespace lockstep::train
