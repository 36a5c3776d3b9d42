#pragma once

#include <chrono>
#include <string>

#include "text/format.h"
#include "train/plan.h"
#include "train/records.h"

namespace lockstep::train {

struct Progress {
  int64_t epoch;
  int64_t step_in_epoch;
  double loss;
  double images_per_second;
  double seconds_left;  ///< In the whole run.
};

/// What a run says on standard output: a progress bar on a terminal, and plain lines in a log.
class Console {
 public:
  /// A console that does not speak prints nothing.
  explicit Console(bool speaks);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void say(const std::string& line);
  /// Sets the lines off by a blank one on either side.
  void say_apart(const std::string& lines);

  /// Says how the work is shared out, and remembers it for the lines that follow.
  void show_plan(const Config& config, const Plan& plan, int64_t dataset_size, int ranks);
  void show(const StepRecord& record);
  void show(const EpochRecord& record);
  void show(const dist::ValidationResult& validation);

  /// Whether there is a bar, and it is time to redraw it.
  bool wants_progress() const;
  void show_progress(const Progress& progress);

 private:
  void clear_bar();

  bool speaks_;
  bool is_terminal_;
  bool bar_is_shown_ = false;
  bool last_line_is_blank_ = false;
  std::chrono::steady_clock::time_point next_redraw_;
  Plan plan_;
  int64_t epochs_ = 0;
};

}  // namespace lockstep::train
