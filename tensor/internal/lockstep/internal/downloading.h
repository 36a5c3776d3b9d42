#pragma once

#include <atomic>

#include "lockstep/internal/stall.h"

namespace lockstep::internal {

/// While one lives, the other ranks wait for this process without a timeout. So whatever it spans
/// must have deadlines of its own.
class Downloading {
 public:
  Downloading() { ++count(); }
  Downloading(const Downloading&) = delete;
  Downloading& operator=(const Downloading&) = delete;
  ~Downloading() { --count(); }

  static bool is_under_way() { return count() > 0; }

 private:
  static std::atomic<int>& count() {
    static std::atomic<int> downloads = 0;
    return downloads;
  }

  FileWait unwatched_{FileWait::Activity()};  // A Dataset::get() may download.
};

}  // namespace lockstep::internal
