#include "machine.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <utility>

#include <unistd.h>

#include "environment.h"

namespace lockstep::stand_in {
namespace {

thread_local int64_t host_waits = 0;
thread_local int64_t event_queries = 0;

void report_counters() {
  const Counters all = counters();
  std::string line = "stand-in counters:";
  const auto add = [&](const char* name, int64_t value) {
    line.append(" ").append(name).append("=").append(std::to_string(value));
  };
  add("device_allocations", all.device_allocations);
  add("pinned_allocations", all.pinned_allocations);
  add("kernel_launches", all.kernel_launches);
  add("copies", all.copies);
  add("memsets", all.memsets);
  add("gemms", all.gemms);
  add("gemms_without_workspace", all.gemms_without_workspace);
  add("convolution_plans", all.convolution_plans);
  add("convolutions", all.convolutions);
  add("captured_operations", all.captured_operations);
  add("graph_instantiations", all.graph_instantiations);
  add("graph_launches", all.graph_launches);
  add("nccl_all_reduces", all.nccl_all_reduces);
  add("nccl_broadcasts", all.nccl_broadcasts);
  add("nccl_all_gathers", all.nccl_all_gathers);
  add("nccl_sends", all.nccl_sends);
  add("nccl_receives", all.nccl_receives);
  add("nccl_bytes_sent", all.nccl_bytes_sent);
  add("host_waits", all.host_waits);
  add("event_queries", all.event_queries);
  for (const int gpu : all.gpus_used) add("gpu_used", gpu);
  std::fprintf(stderr, "%s\n", line.c_str());
}

struct Machine {
  Machine() {
    if (settings.report) std::atexit(report_counters);
  }

  std::mutex mutex;
  Settings settings = settings_from_environment();
  Counters counters;
  std::map<uint64_t, ExecutedPlan> plans;
  std::function<void(const Launch&)> observer;
};

Machine& machine() {
  return immortal<Machine>();
}

}  // namespace

void violation(const char* format, ...) {
  std::array<char, 2048> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  std::fprintf(stderr, "stand-in: %s\n", text.data());
  std::abort();
}

Lock lock_machine() {
  return Lock(machine().mutex);
}

void pause_unlocked(Lock& lock) {
  lock.unlock();
  usleep(1000);
  lock.lock();
}

const Settings& current_settings() {
  return machine().settings;
}

Counters& process_counters() {
  return machine().counters;
}

void note_launch(const Launch& launch) {
  if (machine().observer) machine().observer(launch);
}

void note_executed(uint64_t plan_id, const ExecutedPlan& plan) {
  machine().plans.try_emplace(plan_id, plan);
}

void count_host_wait() {
  ++host_waits;
}

void count_event_query() {
  ++event_queries;
}

Settings settings() {
  const Lock lock = lock_machine();
  return machine().settings;
}

void ScopedSettings::install(const Settings& settings) {
  const Lock lock = lock_machine();
  machine().settings = settings;
}

Counters counters() {
  const Lock lock = lock_machine();
  Counters result = machine().counters;
  result.host_waits = host_waits;
  result.event_queries = event_queries;
  return result;
}

void observe_launches(std::function<void(const Launch&)> observer) {
  const Lock lock = lock_machine();
  machine().observer = std::move(observer);
}

std::vector<ExecutedPlan> executed_plans() {
  const Lock lock = lock_machine();
  std::vector<ExecutedPlan> plans;
  plans.reserve(machine().plans.size());
  for (const auto& [id, plan] : machine().plans) plans.push_back(plan);
  return plans;
}

void reset_counters() {
  const Lock lock = lock_machine();
  machine().counters = {};
  machine().plans.clear();
  host_waits = 0;
  event_queries = 0;
}

}  // namespace lockstep::stand_in
