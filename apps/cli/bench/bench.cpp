#include "bench/bench.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <filesystem>

#include <sys/utsname.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/tensor/cuda.h"

#include "bench/json_format.h"
#include "bench/ranks.h"
#include "bench/table.h"
#include "checkpoint/provenance.h"
#include "launch/process.h"

namespace lockstep::cli::bench {
namespace {

namespace fs = std::filesystem;

fs::path default_output() {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  fs::path path = fmt::format("runs/bench-{}.json", time.data());
  std::error_code left_to_writing;
  if (!exists(path, left_to_writing)) return path;
  return fmt::format("runs/bench-{}-{}.json", time.data(), getpid());
}

/// Before the measuring, which would otherwise be lost.
void check_writable(const fs::path& path) {
  std::error_code error;
  if (!path.has_filename() || (exists(path, error) && !is_regular_file(path, error)))
    internal::reject("--output: expected the name of a file, but got \"{}\"", path.string());
  create_directories(path.parent_path(), error);
  try {
    const internal::AtomicFile trial(path);
  } catch (const Error& cause) {
    internal::reject("--output: {}", cause.what());
  }
}

Values environment_of(Device device) {
  const train::Platform platform = train::platform_of(device);
  Values environment(platform.begin(), platform.end());
  utsname system{};
  uname(&system);
  environment["system"] = fmt::format("{} {} {}", system.sysname, system.release, system.machine);
  environment["device"] = to_string(device);
  environment["cores"] = int64_t{cpu::available_cores()};
  return environment;
}

/// The peak of all the threads that the request computes on, or of one GPU.
Request peak_for(const Request& request) {
  return settle({.kind = Kind::peak,
                 .device = request.device,
                 .threads = std::min(request.ranks * request.threads, cpu::available_cores()),
                 .precision = request.precision,
                 .no_deterministic = request.no_deterministic,
                 .seconds = std::min(request.seconds, 1.0)});
}

/// Gathers results, and shows each as it comes.
class Collector {
 public:
  train::Outcome measure(const Request& request) {
    double peak = 0;
    if (request.kind == Kind::step || request.kind == Kind::ops) {
      const Request probe = peak_for(request);
      if (!peaks_.contains(probe.threads)) {
        if (train::Outcome outcome = collect(probe, 0); outcome.status != 0) return outcome;
        peaks_[probe.threads] = results_.back().figures.at("flop_per_second");
      }
      const int gpus = request.device == "cpu" ? 1 : std::min(request.ranks, cuda::device_count());
      peak = peaks_[probe.threads] * gpus;
    }
    return collect(request, peak);
  }

  const Results& results() const { return results_; }
  bool counts_flop() const { return !peaks_.empty(); }

 private:
  train::Outcome collect(const Request& request, double peak) {
    Results fresh;
    train::Outcome outcome = measure_on_ranks(request, fresh);
    for (Result& result : fresh) {
      if (peak > 0 && result.figures.contains("flop_per_second"))
        result.figures["share_of_peak"] = result.figures.at("flop_per_second") / peak;
      table_.print(result);
      results_.push_back(result);
    }
    return outcome;
  }

  std::map<int, double> peaks_;  ///< By threads.
  Results results_;
  Table table_;
};

}  // namespace

train::Outcome run(std::vector<Request> requests, const std::optional<std::string>& output) {
  train::occupy_standard_descriptors();
  for (Request& request : requests) request = settle(request);
  const bool on_cpu = requests.front().device == "cpu";
  const Values environment = environment_of(on_cpu ? Device::cpu() : Device::cuda());
  const fs::path path = output ? fs::path(*output) : default_output();
  check_writable(path);

  fmt::print("Lockstep {} in {}, on {}\n", train::to_string(environment.at("lockstep")),
             requests.front().precision,
             train::to_string(environment.at(on_cpu ? "processor" : "gpu")));
  std::fflush(stdout);
  Collector collector;
  for (const Request& request : requests) {
    if (train::Outcome outcome = collector.measure(request); outcome.status != 0) return outcome;
  }
  internal::write_file_atomically(path, encode_report({environment, collector.results()}));
  if (collector.counts_flop()) {
    fmt::print(
        "\nFLOP are counted as for direct convolution. Winograd needs as little as a quarter of "
        "those\nmultiplications, so a share of the peak can be above 100%.\n");
  }
  fmt::print("\nThe results are in {}\n", path.string());
  return {};
}

}  // namespace lockstep::cli::bench
