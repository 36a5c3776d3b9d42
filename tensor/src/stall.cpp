#include "lockstep/internal/stall.h"

#include <ctime>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lockstep/internal/downloading.h"
#include "lockstep/internal/escape.h"

#include "file_call.h"

namespace lockstep::internal {
namespace {

pid_t own_thread_id() {
  return static_cast<pid_t>(syscall(SYS_gettid));  // The C library has gettid() from 2.30 on.
}

std::chrono::nanoseconds time_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

struct WaitingThread;

struct WaitingThreads {
  std::mutex mutex;
  std::set<WaitingThread*> all;
};

WaitingThreads& waiting_threads() {
  static auto* const threads = new WaitingThreads;  // Some may outlive main().
  return *threads;
}

struct WaitingThread {
  WaitingThread() {
    pthread_getcpuclockid(pthread_self(), &clock);
    const std::scoped_lock lock(waiting_threads().mutex);
    waiting_threads().all.insert(this);
  }
  WaitingThread(const WaitingThread&) = delete;
  WaitingThread& operator=(const WaitingThread&) = delete;
  ~WaitingThread() {
    const std::scoped_lock lock(waiting_threads().mutex);
    waiting_threads().all.erase(this);
  }

  /// Returns the activity before.
  FileWait::Activity change_to(FileWait::Activity next) {
    const std::scoped_lock lock(mutex);
    ++changes;
    return std::exchange(activity, next);
  }

  const pid_t id = own_thread_id();
  clockid_t clock{};
  std::mutex mutex;
  FileWait::Activity activity;
  int64_t changes = 0;
};

thread_local WaitingThread this_waiting_thread;

/// A thread's FileWait at one moment.
struct WaitInProgress {
  /// Of a user's sample, only the kernel may know the file.
  std::string describe() const {
    std::string activity = fmt::format("{} {}", action, name);
    const std::optional<FileCall> call = file_call_of(thread);
    const std::string file = std::filesystem::path(name).filename();
    if (!call || call->activity.find(file) != std::string::npos) return activity;
    return fmt::format("{} ({})", activity, call->activity);
  }

  pid_t thread;
  const char* action;
  std::string name;
  std::string identity;  ///< Differs once the thread has got any further.
  std::chrono::nanoseconds computed;
};

std::vector<WaitInProgress> waits_in_progress() {
  std::vector<WaitInProgress> waits;
  const std::scoped_lock all_lock(waiting_threads().mutex);
  for (WaitingThread* thread : waiting_threads().all) {
    const std::scoped_lock lock(thread->mutex);
    const auto [action, name] = thread->activity;
    if (action == nullptr) continue;
    waits.push_back({thread->id, action, std::string(name),
                     fmt::format("{} {} ", thread->id, thread->changes), time_on(thread->clock)});
  }
  return waits;
}

}  // namespace

FileWait::FileWait(Activity activity) : outer_(this_waiting_thread.change_to(activity)) {}

FileWait::~FileWait() {
  this_waiting_thread.change_to(outer_);
}

StallDetector::StallDetector() : own_thread_(own_thread_id()) {}

std::optional<Stall> StallDetector::poll() {
  constexpr std::chrono::milliseconds least_sign_of_work(10);
  std::map<std::string, Sighting> earlier = std::exchange(waits_, {});
  std::optional<Stall> longest;
  const auto count = [&](const std::string& identity, std::chrono::nanoseconds computed,
                         const auto& activity) {
    const Sighting last = earlier[identity];
    const int64_t polls = computed - last.computed < least_sign_of_work ? last.polls : 0;
    waits_[identity] = {polls + 1, computed};
    if (polls > (longest ? longest->polls : 0)) longest = {escape_controls(activity()), polls};
  };

  std::vector<WaitInProgress> waits = waits_in_progress();
  std::vector<WaitInProgress> behind_others;
  std::string of_all;
  for (WaitInProgress& wait : waits) {
    wait.identity += io_counters_of(wait.thread);
    of_all += wait.identity;
    if (waits_for_other_thread(wait.thread)) {
      behind_others.push_back(wait);
    } else {
      count(wait.identity, wait.computed, [&] { return wait.describe(); });
    }
  }
  // One thread may be filling a cache for all, so these are stuck only if the whole process is.
  if (!behind_others.empty() && !Downloading::is_under_way()) {
    count("all " + of_all, time_on(CLOCK_PROCESS_CPUTIME_ID),
          [&] { return behind_others.front().describe(); });
  }
  if (const std::optional<FileCall> call = file_call_of(own_thread_))
    count(call->identity, {}, [&] { return call->activity; });
  return longest;
}

}  // namespace lockstep::internal
