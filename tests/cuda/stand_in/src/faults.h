#pragma once

namespace lockstep::stand_in {

/// Turns the signals that a bad access raises into violations that say what happened.
void explain_faults();

/// For its lifetime this thread acts as a GPU, and its faults are blamed on `name`.
class RunningOnGpu {
 public:
  explicit RunningOnGpu(const char* name);
  RunningOnGpu(const RunningOnGpu&) = delete;
  RunningOnGpu& operator=(const RunningOnGpu&) = delete;
  ~RunningOnGpu();
};

/// The name given to this thread's RunningOnGpu, or null.
const char* running_work();

}  // namespace lockstep::stand_in
