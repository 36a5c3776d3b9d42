#pragma once

#include <utility>

namespace lockstep::dist::internal {

/// While one lives, its thread promises to wait for each collective that it starts, before it does
/// anything long. The group may then run the collective inside that wait, which saves waking the
/// group's thread and being woken by it. It is no part of an Operation, so it passes any wrapper.
class ImmediateWait {
 public:
  explicit ImmediateWait(bool is_promised = true)
      : was_promised_(std::exchange(promised, is_promised)) {}
  ImmediateWait(const ImmediateWait&) = delete;
  ImmediateWait& operator=(const ImmediateWait&) = delete;
  ~ImmediateWait() { promised = was_promised_; }

  static bool is_promised() { return promised; }

 private:
  static inline thread_local bool promised = false;

  bool was_promised_;
};

}  // namespace lockstep::dist::internal
