#include "bench/bench.h"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <filesystem>

#include <fmt/chrono.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"

#include "checkpoint/provenance.h"
#include "launch/process.h"
#include "options/flag.h"

namespace lockstep::cli::bench {
namespace {

namespace fs = std::filesystem;

fs::path default_output() {
  const std::time_t now = std::time(nullptr);
  const std::string name = fmt::format("runs/bench-{:%Y%m%d-%H%M%S}", *std::localtime(&now));
  std::error_code left_to_writing;
  if (!fs::exists(name + ".json", left_to_writing)) return name + ".json";
  return fmt::format("{}-{}.json", name, getpid());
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
Request peak_for(Request request) {
  request.kind = Kind::peak;
  if (request.threads)
    request.threads = std::min<int64_t>(request.ranks * *request.threads, cpu::available_cores());
  request.ranks = 1;
  request.dist_backend = "auto";
  request.seconds = std::min(request.seconds, 1.0);
  return request;
}

/// Adds the request's results to `all`, and shows them.
train::Outcome collect(const Request& request, double peak, Results& all) {
  Results fresh;
  train::Outcome outcome = measure_on_ranks(request, fresh);
  for (Result& result : fresh) {
    if (peak > 0 && result.figures.contains("flop_per_second"))
      result.figures["share_of_peak"] = result.figures.at("flop_per_second") / peak;
    print_result(result, all.empty() || all.back().kind != result.kind);
    all.push_back(result);
  }
  return outcome;
}

/// FLOP per second, by the number of threads.
using Peaks = std::map<std::optional<int64_t>, double>;

train::Outcome collect_with_peak(const Request& request, Peaks& peaks, Results& all) {
  if (request.kind != Kind::step && request.kind != Kind::ops) return collect(request, 0, all);
  const Request probe = peak_for(request);
  if (!peaks.contains(probe.threads)) {
    if (train::Outcome outcome = collect(probe, 0, all); outcome.status != 0) return outcome;
    peaks[probe.threads] = all.back().figures.at("flop_per_second");
  }
  const int gpus = std::max(gpus_used(request, request.ranks), 1);
  return collect(request, peaks[probe.threads] * gpus, all);
}

}  // namespace

train::Outcome run(std::vector<Request> requests, const std::optional<std::string>& output) {
  internal::occupy_standard_descriptors();
  for (Request& request : requests) request = settle(request);
  const bool on_cpu = requests.front().device == "cpu";
  const Values environment = environment_of(first_device(requests.front()));
  const fs::path path = output ? fs::path(*output) : default_output();
  check_writable(path);

  fmt::print("Lockstep {} in {}, on {}\n", train::to_string(environment.at("lockstep")),
             requests.front().precision,
             train::to_string(environment.at(on_cpu ? "processor" : "gpu")));
  std::fflush(stdout);
  Peaks peaks;
  Results results;
  for (const Request& request : requests) {
    train::Outcome outcome = collect_with_peak(request, peaks, results);
    if (outcome.status != 0) return outcome;
  }
  internal::write_file_atomically(path, encode_report({environment, results}));
  if (!peaks.empty()) {
    fmt::print(
        "\nFLOP are counted as for direct convolution. Winograd needs as little as a quarter of "
        "those\nmultiplications, so a share of the peak can be above 100%.\n");
  }
  fmt::print("\nThe results are in {}\n", path.string());
  return {};
}

}  // namespace lockstep::cli::bench
