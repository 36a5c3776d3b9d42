#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include "doctor/checks.h"

namespace lockstep::cli {
namespace {

void print_row(const char* verdict, const std::string& subject, const std::string& text) {
  fmt::print("  {:<8}{:<9} {}\n", verdict, subject, text);
  std::fflush(stdout);
}

}  // namespace

void Findings::heading(const std::string& title) {
  fmt::print("\n{}\n", title);
  std::fflush(stdout);
}

void Findings::fact(const std::string& subject, const std::string& text) {
  print_row("", subject, text);
}

void Findings::pass(const std::string& subject, const std::string& text) {
  print_row("ok", subject, text);
}

void Findings::warn(const std::string& subject, const std::string& text,
                    const std::string& advice) {
  print_row("warning", subject, text);
  advise(advice);
}

void Findings::fail(const std::string& subject, const std::string& text,
                    const std::string& advice) {
  print_row("FAILED", subject, text);
  failures_.push_back(subject + ": " + text);
  advise(advice);
}

void Findings::advise(const std::string& advice) {
  if (std::ranges::count(advice_, advice) == 0) advice_.push_back(advice);
}

train::Outcome Findings::conclude() const {
  if (!advice_.empty()) heading("What to do");
  for (const std::string& advice : advice_) fmt::print("  - {}\n", advice);
  std::fflush(stdout);
  if (failures_.empty()) {
    heading("No check failed.");
    return {};
  }
  if (failures_.size() == 1) return {train::status_failed, "a check failed: " + failures_.front()};
  return {train::status_failed,
          fmt::format("{} checks failed, the first being {}", failures_.size(), failures_.front())};
}

}  // namespace lockstep::cli
