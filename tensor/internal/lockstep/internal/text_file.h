#pragma once

#include <filesystem>
#include <string>

namespace lockstep::internal {

/// A file that a user wrote, of up to 1 MiB, as UTF-8 with no byte-order mark.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace lockstep::internal
