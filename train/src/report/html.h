#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "report/text.h"

/// The parts of a page. All strings are markup.
namespace lockstep::train::report {

struct Colour {
  std::string_view fill;
  std::string_view ink = "#111";  ///< For text on it.
};

/// They differ in lightness as well as in hue, and so stay apart for colour-blind readers.
/// tests/report/colours_test.cpp measures that.
namespace colour {
inline constexpr Colour blue{"#0d26be", "#fff"};
inline constexpr Colour sky{"#5ec0ff"};
inline constexpr Colour green{"#2a9ea2"};
inline constexpr Colour orange{"#fda400"};
inline constexpr Colour red{"#e2542e"};
inline constexpr Colour brown{"#893330", "#fff"};
inline constexpr Colour purple{"#76568b", "#fff"};
inline constexpr Colour black{"#111", "#fff"};
inline constexpr Colour grey{"#e0e0e0"};
}  // namespace colour

/// For runs and for ranks.
inline constexpr std::array distinct_colours = {colour::blue,  colour::orange, colour::green,
                                                colour::brown, colour::black,  colour::sky,
                                                colour::red,   colour::purple};

using Cells = std::vector<std::string>;

std::string page(std::string_view title, std::string_view body);

/// `caption` tells what to see in the content.
std::string section(std::string_view title, std::string_view caption, std::string_view content);

std::string paragraph(std::string_view content);
/// In small print. Like the next, it is nothing if the content is empty.
std::string note(std::string_view content);
std::string warning(std::string_view content);
/// Shown on a click.
std::string collapsed(std::string_view summary, std::string_view content);

/// A row's first cell is its heading. A table that is too wide scrolls by itself.
std::string table(std::string_view css_class, const Cells& headings,
                  const std::vector<Cells>& rows);
/// No more than `most` rows, with a note if there are others. `noun` is what a row shows.
std::string table(std::string_view css_class, const Cells& headings, std::vector<Cells> rows,
                  size_t most, std::string_view noun);

/// Shortened, and kept from reordering the words around it.
std::string isolated(const Text& name, size_t most_letters = 60);

/// A letter or a number on a patch of colour.
std::string badge(std::string_view content, Colour colour);

/// "The first 32 of 64 ranks are shown.", or nothing if all are.
std::string note_on_first(size_t shown, size_t all, std::string_view noun);

}  // namespace lockstep::train::report
