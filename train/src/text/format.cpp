#include "text/format.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include <fmt/format.h>

namespace lockstep::train {
namespace {

constexpr double kib = 1 << 10;
constexpr double mib = 1 << 20;

}  // namespace

std::string counted(int64_t number, std::string_view noun, Digits digits) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}",
                     digits == Digits::grouped ? grouped(number) : std::to_string(number), noun,
                     number == 1 ? "" : plural);
}

std::string grouped(int64_t number) {
  return fmt::to_string(fmt::group_digits(number));
}

std::string three_digits(double number) {
  if (number >= 99.95) return fmt::format("{:.0f}", number);
  return fmt::format("{:.{}f}", number, number >= 9.995 ? 1 : 2);
}

std::string rounded(double number) {
  if (std::isnan(number)) return "–";
  if (number >= 999.5 && number < 1e9) return grouped(std::llround(number));
  return fmt::format("{:#.4g}", number);
}

std::string as_percentage(double share) {
  return std::isnan(share) ? "–" : fmt::format("{:.2f}%", 100 * share);
}

std::string as_duration(double seconds) {
  if (std::isnan(seconds)) return "–";
  if (seconds == 0) return "0";
  if (seconds < 1e-3) return three_digits(seconds * 1e6) + " us";
  return seconds < 1 ? three_digits(seconds * 1e3) + " ms" : three_digits(seconds) + " s";
}

std::string as_long_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}s", whole);
}

std::string as_size(int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (amount < kib) return fmt::format("{} B", bytes);
  return amount < mib ? three_digits(amount / kib) + " KiB" : three_digits(amount / mib) + " MiB";
}

std::string as_exact_size(int64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (amount < kib) return fmt::format("{} bytes", bytes);
  return amount < mib ? fmt::format("{} bytes ({:.1f} KiB)", bytes, amount / kib)
                      : fmt::format("{} bytes ({:.1f} MiB)", bytes, amount / mib);
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/._-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

}  // namespace lockstep::train
