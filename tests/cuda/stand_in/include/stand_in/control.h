#pragma once

// What a test can set and observe in the CUDA host stand-in.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace lockstep::stand_in {

/// Which queued work runs when the host waits. Each order is one that a GPU might take, so a
/// correct program gives the same numbers in all of them.
enum class Drain {
  needed,        ///< Only what the wait depends on.
  newest_first,  ///< All that can run. Side streams, created later, run as early as they may.
  oldest_first,  ///< Until the wait is over. Side streams run as late as they may.
  shuffled,      ///< Until the wait is over, from streams picked by a seeded generator.
};
inline constexpr std::array all_drains = {Drain::needed, Drain::newest_first, Drain::oldest_first,
                                          Drain::shuffled};
/// The value of STAND_IN_DRAIN that selects `drain`.
const char* name_of(Drain drain);

/// The order in which the blocks of a grid, and the threads of a block, take their turns.
enum class ThreadOrder { ascending, descending };

/// What NCCL does when a peer has died or has aborted its communicator.
enum class LostPeer {
  hang,   ///< Nothing, as over NVLink.
  error,  ///< It reports ncclRemoteError, as over sockets. The stream still blocks until the abort.
};

/// A part of NCCL that waits for a peer in vain, for as long as the setting lasts.
enum class Stall {
  nothing,
  start,    ///< A blocking start does not return, and another stays in progress.
  connect,  ///< A blocking call does not return until the abort.
  /// A kernel runs until the abort. So long, querying or destroying an event of its GPU hangs, as
  /// it does when another thread waits for that kernel with a lock of the driver's.
  kernel,
  abort,  ///< It releases the kernels, but does not return.
};

/// What the build has for the GPUs.
enum class Kernels { fitting, no_image, newer_ptx };

/// An operation whose results are spoilt on purpose.
enum class Wrong {
  nothing,
  gemm,
  convolution,
  collective,
  graph,  ///< The GEMMs and convolutions that are captured come out too large by one part in 64.
};

/// How making a graph fails.
enum class Capture {
  works,
  convolution_fails,  ///< cuDNN's execute returns an error, and invalidates the capture.
  backward_fails,     ///< Likewise, but only for the weight gradient.
  instantiate_fails,  ///< It runs out of memory.
};

/// A process starts with the values of the environment variables named here. An enum is spelt as
/// its enumerator, and a bool as 0 or 1.
struct Settings {
  int gpus = 4;        ///< STAND_IN_GPUS. By default no fewer than there are architectures.
  bool driver = true;  ///< STAND_IN_GPUS=no-driver
  /// STAND_IN_ARCH, with commas: 750, 800, 860, 890, 900, 1000 or 1200. The GPUs take them in turn.
  std::vector<int> architectures = {900};
  int64_t memory_mb = 8192;                           ///< STAND_IN_MEMORY_MB, for each GPU.
  Drain drain = Drain::needed;                        ///< STAND_IN_DRAIN
  ThreadOrder thread_order = ThreadOrder::ascending;  ///< STAND_IN_THREAD_ORDER
  LostPeer lost_peer = LostPeer::hang;                ///< STAND_IN_LOST_PEER
  Wrong wrong = Wrong::nothing;                       ///< STAND_IN_WRONG
  Stall stall = Stall::nothing;                       ///< It has no variable.
  Kernels kernels = Kernels::fitting;                 ///< STAND_IN_KERNELS
  Capture capture = Capture::works;                   ///< STAND_IN_CAPTURE
  int nccl_version = 22809;                           ///< STAND_IN_NCCL_VERSION
  std::string missing_library = {};  ///< STAND_IN_MISSING: a soname that fails to load.
  /// STAND_IN_SKIP_ARITHMETIC: convolutions and GEMMs are planned and checked, but write nothing.
  bool skip_arithmetic = false;
  bool skip_kernels = false;  ///< Launches are checked, but do not run. It has no variable.
  /// STAND_IN_REPORT: at exit, print `stand-in counters: name=value ...` to standard error.
  bool report = false;
};

Settings settings();

/// Changes the settings of the whole process until the end of the scope:
///
///     const ScopedSettings scope([](Settings& s) { s.drain = Drain::newest_first; });
///
/// The drain and thread orders apply to work when it runs, and the rest to calls when they are
/// made. The backend remembers GPUs and libraries, so test their absence in a process of its own.
class ScopedSettings {
 public:
  template <typename Change>
  explicit ScopedSettings(Change change) : previous_(settings()) {
    Settings changed = previous_;
    change(changed);
    install(changed);
  }
  ScopedSettings(const ScopedSettings&) = delete;
  ScopedSettings& operator=(const ScopedSettings&) = delete;
  ~ScopedSettings() { install(previous_); }

 private:
  static void install(const Settings& settings);

  Settings previous_;
};

/// Calls since the last `reset_counters`, counted when they are made and not when their work runs.
/// A kernel, copy, memset, GEMM or convolution that is captured counts as a captured operation
/// instead, and not again when its graph is launched.
struct Counters {
  // By the whole process.
  int64_t device_allocations = 0;
  int64_t pinned_allocations = 0;
  int64_t kernel_launches = 0;
  int64_t copies = 0;
  int64_t memsets = 0;
  int64_t gemms = 0;
  int64_t gemms_without_workspace = 0;  ///< Captured too. On these the real cuBLAS may allocate.
  int64_t convolution_plans = 0;
  int64_t convolutions = 0;
  int64_t captured_operations = 0;
  int64_t graph_instantiations = 0;
  int64_t graph_launches = 0;
  int64_t nccl_all_reduces = 0;
  int64_t nccl_broadcasts = 0;
  int64_t nccl_all_gathers = 0;
  int64_t nccl_sends = 0;
  int64_t nccl_receives = 0;
  int64_t nccl_bytes_sent = 0;  ///< The send buffers, each once. A broadcast counts at its root.
  std::set<int> gpus_used;      ///< Those on which the real runtime would have made a context.

  // By the calling thread.
  /// Synchronisations of a stream or an event, frees, and copies to or from pageable memory.
  int64_t host_waits = 0;
  int64_t event_queries = 0;  ///< A loop of these is a host wait too.
};

Counters counters();

/// A kernel, a copy, a memset, a GEMM or a convolution that the host queues directly.
struct Launch {
  const char* kind = nullptr;  ///< Such as "kernel" or "convolution, forward".
  /// Of the arrays that it reads or writes, without a workspace. Not known for a kernel.
  int64_t bytes = 0;
  const void* kernel = nullptr;
  std::span<const std::byte> arguments = {};  ///< Of a kernel, with pointers 8-byte aligned.
};

/// Calls `observer` for each launch from now on, on the launching thread and under the stand-in's
/// lock, so it must not call the stand-in. Null ends that.
void observe_launches(std::function<void(const Launch&)> observer);

enum class Pass { forward, backward_data, backward_filter };

/// A cuDNN plan, with the real library's notes on its engine.
struct ExecutedPlan {
  Pass pass = Pass::forward;
  int architecture = 0;
  std::string type;  ///< float32, float16 or bfloat16.
  std::array<int64_t, 4> input_shape = {};
  std::array<int64_t, 4> weight_shape = {};
  int64_t workspace_bytes = 0;
  bool tensor_core = false;
  bool down_converts_inputs = false;
  bool reduced_precision_reduction = false;
  bool nondeterministic = false;
  bool runtime_compilation = false;
};

/// Each plan that was executed since the last `reset_counters`, once.
std::vector<ExecutedPlan> executed_plans();

/// Clears the counters of the process and of the calling thread, and the executed plans.
void reset_counters();

}  // namespace lockstep::stand_in
