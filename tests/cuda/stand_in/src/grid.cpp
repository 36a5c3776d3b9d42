// Runs a kernel's threads. Each warp goes as far as it can before the next one starts, which is the
// schedule that best exposes a missing barrier. Threads that never wait share one fiber, in a loop.

#include "grid.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "faults.h"
#include "fiber.h"
#include "machine.h"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace lockstep::stand_in {
namespace {

constexpr int warp_size = 32;
constexpr int max_threads = 1024;
using Lanes = uint32_t;  ///< A bit for each thread of a warp.

struct Thread {
  uint3 index;
  Fiber* fiber;  ///< While it waits.
  Lanes shuffle_mask;
  int shuffle_source;
  float offered;
  float received;
};

/// A thread that is in none of the sets is running, or has exited.
struct Warp {
  Thread* threads;
  Lanes present;
  Lanes unstarted;
  Lanes ready;
  Lanes at_shuffle;
  Lanes at_barrier;
};

/// The one block that is running.
struct Block {
  void (*run_thread)(const void*);
  const void* closure;
  bool descending;
  std::array<Thread, max_threads> threads;
  std::array<Warp, max_threads / warp_size> warps;
  int barrier_line;  ///< 0 while no thread is at a barrier.

  Warp* warp;
  int lane;
  Fiber* fiber;
};
constinit Block block = {};

using IdleFibers = std::vector<Fiber*>;

Lanes bit(int lane) {
  return Lanes{1} << lane;
}

/// Takes the next thread out of `lanes`, and makes it the running one.
Thread& select_from(Lanes& lanes) {
  block.lane = block.descending ? warp_size - 1 - std::countl_zero(lanes) : std::countr_zero(lanes);
  lanes &= ~bit(block.lane);
  Thread& thread = block.warp->threads[block.lane];
  threadIdx = thread.index;
  return thread;
}

[[noreturn]] void start_threads() {
  while (true) {
    while (block.warp->unstarted != 0) {
      select_from(block.warp->unstarted);
      block.run_thread(block.closure);
    }
    immortal<IdleFibers>().push_back(block.fiber);
    block.fiber->suspend();
  }
}

Fiber* take_idle_fiber() {
  auto& idle = immortal<IdleFibers>();
  if (idle.empty()) return new Fiber(start_threads);
  Fiber* fiber = idle.back();
  idle.pop_back();
  return fiber;
}

void wait_in(Lanes& waiting) {
  waiting |= bit(block.lane);
  block.warp->threads[block.lane].fiber = block.fiber;
  block.fiber->suspend();
}

/// Completes each shuffle at which all the living threads of its mask have arrived.
void complete_shuffles(Warp& warp) {
  for (Lanes unseen = warp.at_shuffle; unseen != 0;) {
    const Lanes mask = warp.threads[std::countr_zero(unseen)].shuffle_mask;
    Lanes group = 0;
    for (int lane = 0; lane < warp_size; ++lane) {
      if ((unseen & bit(lane)) != 0 && warp.threads[lane].shuffle_mask == mask) group |= bit(lane);
    }
    unseen &= ~group;
    if ((mask & (warp.at_shuffle | warp.at_barrier)) != group) continue;
    for (Lanes rest = group; rest != 0; rest &= rest - 1) {
      Thread& thread = warp.threads[std::countr_zero(rest)];
      // What comes from a thread that takes no part is undefined.
      thread.received = (group & bit(thread.shuffle_source)) != 0
                            ? warp.threads[thread.shuffle_source].offered
                            : std::numeric_limits<float>::quiet_NaN();
    }
    warp.ready |= group;
  }
  if (warp.ready == 0) {
    violation("a thread in the mask of a shuffle never joins it, in %s", running_work());
  }
  warp.at_shuffle &= ~warp.ready;
}

/// Runs until each thread of the warp has exited or is at a barrier.
void run_warp(Warp& warp) {
  block.warp = &warp;
  while ((warp.unstarted | warp.ready | warp.at_shuffle) != 0) {
    if ((warp.unstarted | warp.ready) == 0) complete_shuffles(warp);
    block.fiber = warp.ready != 0 ? select_from(warp.ready).fiber : take_idle_fiber();
    block.fiber->resume();
  }
}

void run_block(int warp_count) {
  for (int i = 0; i < warp_count; ++i) block.warps[i].unstarted = block.warps[i].present;
  do {
    block.barrier_line = 0;
    for (int i = 0; i < warp_count; ++i) {
      Warp& warp = block.warps[block.descending ? warp_count - 1 - i : i];
      warp.ready = warp.at_barrier;
      warp.at_barrier = 0;
      run_warp(warp);
    }
  } while (block.barrier_line != 0);
}

uint3 unflatten(uint64_t index, dim3 extent) {
  return {static_cast<unsigned>(index % extent.x),
          static_cast<unsigned>(index / extent.x % extent.y),
          static_cast<unsigned>(index / extent.x / extent.y)};
}

void require_kernel(const char* call) {
  if (!running_work()) violation("%s outside a kernel", call);
}

}  // namespace

void run_grid(dim3 grid, dim3 block_shape, void (*run_thread)(const void*), const void* closure) {
  gridDim = grid;
  blockDim = block_shape;
  block.run_thread = run_thread;
  block.closure = closure;
  block.descending = current_settings().thread_order == ThreadOrder::descending;

  const int thread_count = static_cast<int>(blockDim.x * blockDim.y * blockDim.z);
  for (int i = 0; i < thread_count; ++i) block.threads[i].index = unflatten(i, blockDim);
  int warp_count = 0;
  for (int first = 0; first < thread_count; first += warp_size) {
    Warp& warp = block.warps[warp_count++];
    warp.threads = &block.threads[first];
    warp.present = ~Lanes{0} >> std::max(0, first + warp_size - thread_count);
  }

  const uint64_t block_count = uint64_t{grid.x} * grid.y * grid.z;
  for (uint64_t i = 0; i < block_count; ++i) {
    blockIdx = unflatten(block.descending ? block_count - 1 - i : i, grid);
    run_block(warp_count);
  }
}

}  // namespace lockstep::stand_in

void __syncthreads(int line) {
  using namespace lockstep::stand_in;
  require_kernel("__syncthreads");
  if (block.barrier_line != 0 && block.barrier_line != line) {
    violation("threads of a block wait at different barriers, on lines %d and %d, in %s",
              block.barrier_line, line, running_work());
  }
  block.barrier_line = line;
  wait_in(block.warp->at_barrier);
}

float __shfl_xor_sync(unsigned mask, float value, int lane_mask) {
  using namespace lockstep::stand_in;
  require_kernel("__shfl_xor_sync");
  if ((mask & bit(block.lane)) == 0 || lane_mask < 0 || lane_mask >= warp_size) {
    violation("lane %d shuffles with mask %#x and lane mask %d, in %s", block.lane, mask, lane_mask,
              running_work());
  }
  Thread& thread = block.warp->threads[block.lane];
  thread.shuffle_mask = mask;
  thread.shuffle_source = block.lane ^ lane_mask;
  thread.offered = value;
  wait_in(block.warp->at_shuffle);
  return thread.received;
}
