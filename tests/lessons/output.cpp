#include "lessons/output.h"

#include <iterator>
#include <sstream>
#include <stdexcept>

#include <gtest/gtest.h>
#include <regex.h>

#include "support/subprocess.h"

namespace lockstep::testing {
namespace {

/// From just after the first `begin` to the next `end`, or else to the end of the text.
std::string between(const std::string& text, const std::string& begin, const std::string& end) {
  const size_t found = text.find(begin);
  if (found == std::string::npos) throw std::runtime_error("no \"" + begin + "\" in:\n" + text);
  const size_t start = found + begin.size();
  return text.substr(start, text.find(end, start) - start);
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::string masked(std::string text, const std::string& pattern) {
  if (pattern.empty()) return text;
  regex_t regex;
  if (regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NEWLINE) != 0) {
    throw std::runtime_error("bad pattern " + pattern);
  }
  for (regmatch_t match; regexec(&regex, text.c_str(), 1, &match, 0) == 0;) {
    text.replace(match.rm_so, match.rm_eo - match.rm_so, "?");
  }
  regfree(&regex);
  return text;
}

}  // namespace

LessonOutput LessonOutput::section(const std::string& heading) const {
  return {between("\n" + text, "\n" + heading, "\n\n")};
}

std::vector<std::string> LessonOutput::all_after(const std::string& label) const {
  std::vector<std::string> rests;
  for (const std::string& line : lines_of(text)) {
    if (line.find(label) != std::string::npos) rests.push_back(between(line, label, "\n"));
  }
  return rests;
}

std::string LessonOutput::after(const std::string& label) const {
  const std::vector<std::string> rests = all_after(label);
  if (rests.size() != 1) throw std::runtime_error("not just one \"" + label + "\" in:\n" + text);
  return rests.front();
}

std::vector<std::vector<std::string>> LessonOutput::table(const std::string& heading) const {
  std::vector<std::vector<std::string>> rows;
  for (const std::string& line : lines_of(between(text, heading, "\n\n"))) {
    std::istringstream words(line);
    rows.emplace_back(std::istream_iterator<std::string>(words),
                      std::istream_iterator<std::string>());
  }
  return {rows.begin() + 1, rows.end()};
}

std::vector<double> numbers_in(const std::string& text) {
  std::vector<double> numbers;
  for (size_t at = 0; (at = text.find_first_of("-0123456789", at)) != std::string::npos;) {
    size_t length = 0;
    numbers.push_back(std::stod(text.substr(at), &length));
    at += length;
  }
  return numbers;
}

std::string program_of(const std::string& lesson) {
  return LESSON_PROGRAMS "/" + lesson;
}

LessonOutput run_lesson(const std::string& lesson, const std::string& varying) {
  const TempFolder scratch;
  const Finished finished = run({program_of(lesson)}, {{"TMPDIR", scratch.path()}});
  EXPECT_EQ(finished.status, 0) << finished.err;
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));

  const std::string page = read_file(LESSON_PAGES "/" + lesson + ".md");
  const std::string command = "```sh\nbuild/apps/lessons/" + lesson + "\n```\n\n```text\n";
  EXPECT_EQ(masked(between(page, command, "```"), varying), masked(finished.out, varying))
      << "the page does not show what the program prints";
  return {finished.out};
}

}  // namespace lockstep::testing
