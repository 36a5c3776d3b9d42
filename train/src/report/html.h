#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/palette.h"
#include "report/text.h"

/// The parts of a page. All strings are markup.
namespace lockstep::train::report {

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

/// Shortened, and kept from reordering the words around it.
std::string isolated(const Text& name, size_t most_letters = 60);

/// A letter or a number on a patch of colour.
std::string badge(std::string_view content, Colour colour);

/// "The first 32 of 64 ranks are shown.", or nothing if all are.
std::string note_on_first(size_t shown, size_t all, std::string_view noun);

}  // namespace lockstep::train::report
