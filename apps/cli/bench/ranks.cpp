#include <sys/mman.h>

#include "lockstep/internal/check.h"
#include "lockstep/tensor/cpu.h"
#include "lockstep/train/trainer.h"

#include "bench/bench.h"
#include "bench/measure.h"
#include "launch/launch.h"
#include "launch/process.h"

namespace lockstep::cli::bench {
namespace {

Results measure(const Request& request, dist::ProcessGroup& group) {
  switch (request.kind) {
    case Kind::step: return measure_step(request, group);
    case Kind::ops: return measure_ops(request, group);
    case Kind::all_reduce: return measure_all_reduce(request, group);
    case Kind::loader: return measure_loader(request, group);
    case Kind::peak: return measure_peak(request, group);
  }
  internal::fail("there is no such benchmark");
}

Values where_it_ran(const Request& request, const dist::Membership& self) {
  Values config = {
      {"device", request.device}, {"precision", request.precision}, {"ranks", int64_t{self.size}}};
  if (self.device == Device::cpu()) {
    config["threads"] = int64_t{cpu::threads()};
  } else {
    config["no_deterministic"] = request.no_deterministic;
  }
  if (self.size > 1) {
    config["dist_backend"] = std::string(self.backend == dist::Backend::nccl ? "nccl" : "gloo");
    config["shared_memory"] = self.shares_memory;
  }
  return config;
}

}  // namespace

train::Outcome measure_on_ranks(const Request& request, Results& results) {
  // The ranks inherit this file, which has no name and so cannot be left behind.
  const internal::FileDescriptor answer(
      train::checked(memfd_create("results", 0), "make a file for the results"));
  const std::string descriptor = std::to_string(answer.get());
  train::Outcome outcome = train::launch(
      {.ranks = request.ranks,
       .command = {train::own_program(), rank_subcommand, encode_request(request), descriptor}});
  if (outcome.status == 0) results = read_report("/proc/self/fd/" + descriptor).results;
  return outcome;
}

void run_rank(const std::string& encoded_request, int descriptor) {
  const Request request = decode_request(encoded_request);
  const auto group = train::init_process_group(request);
  Results results = measure(request, *group);
  group->barrier().wait();
  if (group->rank() != 0) return;

  for (Result& result : results) result.config.merge(where_it_ran(request, group->membership()));
  if (!internal::write_all(descriptor, encode_report({.results = results})))
    internal::fail("cannot hand back the results: {}", internal::last_system_error());
}

}  // namespace lockstep::cli::bench
