#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/internal/check.h"  // It lets fmt print shapes and types.

#include "course.h"

/// Grades one exercise. The first failure is printed and ends the program, so no rank has to be
/// woken or unwound.
namespace grader {

using namespace course;

struct Check {
  std::string title;
  void (*run)();
  /// Shown with a failure that points to no mistake in particular.
  std::string usual_mistake;
};

/// Each file of checks/ defines this.
std::vector<Check> checks();

/// Says what is tried from now on, such as "3 ranks and 7 elements", and how long that may take.
void begin_case(std::string description, std::chrono::seconds limit = std::chrono::seconds(10));

/// Says whose code runs from now on, for the report of a crash. A negative rank is nobody's.
void set_running_rank(int rank);

/// Adds a line of figures to the report of a check that passes.
void note(const std::string& line);

[[noreturn]] void fail(const std::string& problem, const std::string& likely_mistake = {});

/// Fails with the message of an exception that left the learner's code.
[[noreturn]] void fail_by(const std::exception& error);

/// Such as "1 rank" or "3 ranks".
std::string count_of(int64_t count, std::string_view noun);

inline int64_t divide_up(int64_t count, int64_t parts) {
  return (count + parts - 1) / parts;
}

}  // namespace grader
