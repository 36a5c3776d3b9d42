#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace lockstep::internal {

/// Reads and checks only the file's header. What is wrong with it is thrown after `prefix`.
std::map<std::string, std::string> safetensors_metadata(const std::filesystem::path& path,
                                                        const std::string& prefix);

}  // namespace lockstep::internal
