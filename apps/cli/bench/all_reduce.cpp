#include "lockstep/internal/check.h"

#include "bench/measure.h"

namespace lockstep::cli::bench {
namespace {

std::string size_in_words(int64_t bytes) {
  if (bytes % (1 << 20) == 0) return fmt::format("{} MiB", bytes >> 20);
  return bytes % (1 << 10) == 0 ? fmt::format("{} KiB", bytes >> 10) : fmt::format("{} B", bytes);
}

}  // namespace

Results measure_all_reduce(const Request& request, dist::ProcessGroup& group) {
  // What a rank must send, and receive, for each byte of the tensor.
  const double traffic = 2.0 * (group.size() - 1) / group.size();
  Results results;
  for (const int64_t bytes : request.bytes) {
    const Tensor values = Tensor::ones({bytes / 4}, {.device = group.device()});
    const Timing timing =
        time_calls(group, [&] { group.all_reduce(values, dist::ReduceOp::average).wait(); },
                   {.seconds = request.seconds});
    const double rate = static_cast<double>(bytes) / timing.median;
    results.push_back({.kind = "all-reduce",
                       .name = fmt::format("{} on {} ranks", size_in_words(bytes), group.size()),
                       .seconds = timing,
                       .figures = {{"bytes", static_cast<double>(bytes)},
                                   {"bytes_per_second", rate},
                                   {"bus_bytes_per_second", rate * traffic}}});
  }
  return results;
}

}  // namespace lockstep::cli::bench
