#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep::vision {

/// The names in a text file, one to a line, without blank lines. Throws an InputError, also if
/// there is no name.
std::vector<std::string> read_class_list(const std::filesystem::path& path);

/// Other names may be meant, but hardly the weights' own names for other labels.
std::optional<std::string> warning_on_order(const std::vector<std::string>& listed,
                                            const std::vector<std::string>& stored);

}  // namespace lockstep::vision
