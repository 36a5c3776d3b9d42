#pragma once

#include <string>
#include <vector>

namespace lockstep::testing {

/// What a lesson printed, or a part of it. The methods throw if it lacks what they look for.
struct LessonOutput {
  std::string text;

  /// From the line that starts with `heading` to the next empty line.
  LessonOutput section(const std::string& heading) const;
  /// What follows `label` on each line that holds it.
  std::vector<std::string> all_after(const std::string& label) const;
  /// The same, for the only such line.
  std::string after(const std::string& label) const;
  /// The words of each line below the one that holds `heading`, up to the next empty line.
  std::vector<std::vector<std::string>> table(const std::string& heading) const;
};

/// The numbers in `text`, whatever stands between them.
std::vector<double> numbers_in(const std::string& text);

std::string program_of(const std::string& lesson);

/// Runs the lesson, and expects its page to show the same output, but for the matches of `varying`,
/// a POSIX extended regular expression.
LessonOutput run_lesson(const std::string& lesson, const std::string& varying = "");

}  // namespace lockstep::testing
