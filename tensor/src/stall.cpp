#include "lockstep/internal/stall.h"

#include <ctime>
#include <mutex>
#include <set>
#include <utility>

#include <pthread.h>
#include <unistd.h>

#include "lockstep/internal/escape.h"

#include "file_call.h"

namespace lockstep::internal {
namespace {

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

  /// Returns the wait before.
  const FileWait* change_to(const FileWait* next) {
    const std::scoped_lock lock(mutex);
    ++changes;
    return std::exchange(wait, next);
  }

  std::chrono::nanoseconds time_computed() const {
    timespec time{};
    clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  const pid_t id = gettid();
  clockid_t clock{};
  std::mutex mutex;
  const FileWait* wait = nullptr;
  int64_t changes = 0;
};

thread_local WaitingThread this_waiting_thread;

/// Of a user's sample, only the kernel may know the file.
std::string describe(const char* action, const std::string& name, pid_t thread) {
  const std::string activity = fmt::format("{} {}", action, name);
  const std::optional<FileCall> call = file_call_of(thread);
  const std::string file = std::filesystem::path(name).filename();
  if (!call || call->activity.find(file) != std::string::npos) return activity;
  return fmt::format("{} ({})", activity, call->activity);
}

}  // namespace

FileWait::FileWait(const char* action, const std::filesystem::path& path)
    : FileWait(action, [&path] { return path.string(); }) {}

FileWait::FileWait(const char* action, std::function<std::string()> name)
    : action_(action), name_(std::move(name)), outer_(this_waiting_thread.change_to(this)) {}

FileWait::~FileWait() {
  this_waiting_thread.change_to(outer_);
}

StallDetector::StallDetector() : own_thread_(gettid()) {}

std::optional<Stall> StallDetector::poll() {
  constexpr std::chrono::milliseconds least_sign_of_work(10);
  std::map<std::string, Sighting> earlier = std::exchange(waits_, {});
  std::optional<Stall> longest;
  const auto count = [&](const std::string& wait, std::chrono::nanoseconds computed,
                         const auto& activity) {
    const Sighting last = earlier[wait];
    const int64_t polls = computed - last.computed < least_sign_of_work ? last.polls : 0;
    waits_[wait] = {polls + 1, computed};
    if (polls > (longest ? longest->polls : 0)) longest = {escape_controls(activity()), polls};
  };

  const std::scoped_lock all_lock(waiting_threads().mutex);
  for (WaitingThread* thread : waiting_threads().all) {
    const std::string io = io_counters_of(thread->id);
    const std::scoped_lock lock(thread->mutex);
    if (thread->wait == nullptr) continue;
    count(fmt::format("{} {} {}", thread->id, thread->changes, io), thread->time_computed(),
          [&] { return describe(thread->wait->action_, thread->wait->name_(), thread->id); });
  }
  if (const std::optional<FileCall> call = file_call_of(own_thread_))
    count(call->identity, {}, [&] { return call->activity; });
  return longest;
}

}  // namespace lockstep::internal
