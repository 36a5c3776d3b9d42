#pragma once

#include <cstdint>
#include <string>
#include <string_view>

/// How numbers and words are shown to a person.
namespace lockstep::train {

/// People grep the console's lines, so numbers there are plain.
enum class Digits { plain, grouped };

/// "1 rank", "4096 ranks", "3 classes"
std::string counted(int64_t number, std::string_view noun, Digits digits = Digits::plain);
/// "60,000"
std::string grouped(int64_t number);
/// "1.23", "12.3", "1234"
std::string three_digits(double number);
/// Four significant digits. Like the next two, it gives a dash for NaN.
std::string rounded(double number);
/// "91.25%"
std::string as_percentage(double share);
/// "12.3 ms"
std::string as_duration(double seconds);
/// "59s", "2m05s", "1h02m"
std::string as_long_duration(double seconds);
/// "25.0 MiB"
std::string as_size(int64_t bytes);
/// "2048 bytes (2.0 KiB)"
std::string as_exact_size(int64_t bytes);

/// `text` as one word of a command that the user may paste into a shell.
std::string shell_word(const std::string& text);

}  // namespace lockstep::train
