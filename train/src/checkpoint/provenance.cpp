#include "checkpoint/provenance.h"

#include <fstream>
#include <ranges>

#include <fmt/ranges.h>
#include <unistd.h>

#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"
#include "lockstep/tensor/version.h"

namespace lockstep::train {
namespace {

#ifdef __clang__
constexpr const char* compiler = "clang " __clang_version__;
#else
constexpr const char* compiler = "gcc " __VERSION__;
#endif

std::string c_library() {
  std::string name(64, '\0');
#ifdef _CS_GNU_LIBC_VERSION
  if (confstr(_CS_GNU_LIBC_VERSION, name.data(), name.size()) > 0)
    return name.erase(name.find('\0'));
#endif
  return "unknown";
}

std::string processor() {
  std::string name = "unknown";
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) name = line.substr(colon + 2);
  }
  return name;
}

}  // namespace

std::string to_string(const Fingerprints& splits) {
  std::vector<std::string> parts;
  parts.reserve(splits.size());
  for (const auto& [split, print] : splits) {
    parts.push_back(fmt::format("{} {} samples (fingerprint {:.12})", print.samples,
                                split == "train" ? "training" : split, print.sha256));
  }
  return fmt::format("{}", fmt::join(parts, " and "));
}

Platform platform_of(Device device) {
  Platform platform = {{"lockstep", version()},
                       {"arithmetic", std::to_string(arithmetic_version())},
                       {"commit", source_commit()},
                       {"compiler", compiler},
                       {"libc", c_library()}};
  if (device == Device::cpu()) {
    platform.insert({{"processor", processor()}, {"instruction_set", cpu::instruction_set()}});
    return platform;
  }
  platform["gpu"] = cuda::device_info(device.index).name;
  for (const auto& [name, number, problem] : cuda::components()) {
    if (problem.empty()) platform[name] = number;
  }
  return platform;
}

std::string entry_of(const Platform& platform, const std::string& name) {
  if (platform.contains(name)) return platform.at(name);
  return name == "arithmetic" ? "0" : "none";
}

std::vector<std::string> entries_that_decide_bits(const Platform& platform) {
  if (!platform.contains("gpu")) return {"arithmetic", "commit", "gpu", "lockstep"};
  const auto names = std::views::keys(platform);
  return {names.begin(), names.end()};
}

std::string without_cache_size(const std::string& processor) {
  return processor.ends_with(" of L2 cache") ? processor.substr(0, processor.rfind(" with "))
                                             : processor;
}

}  // namespace lockstep::train
