#pragma once

#include <filesystem>
#include <string_view>

namespace lockstep::cli {

/// The file that --csv leads to. A slip may name any file, so only an earlier table of the same
/// `command` is replaced, which is known by its `start`. Throws an InputError otherwise.
std::filesystem::path replaceable_table(const std::filesystem::path& csv, std::string_view start,
                                        std::string_view command);

}  // namespace lockstep::cli
