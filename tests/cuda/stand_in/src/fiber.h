#pragma once

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace lockstep::stand_in {

/// A stack on which a function runs and can be suspended. It lives as long as the process.
class Fiber {
 public:
  /// The first `resume` calls `body`, which must never return.
  explicit Fiber(void (*body)());
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  /// Runs the fiber until it calls `suspend`.
  void resume();
  void suspend();

 private:
#ifdef __x86_64__
  using Context = void*;
#else
  using Context = ucontext_t;
#endif
  Context own_ = {};
  Context caller_ = {};
};

}  // namespace lockstep::stand_in
