#pragma once

#include <filesystem>
#include <string>

#include "bench/request.h"
#include "bench/result.h"

namespace lockstep::cli::bench {

/// The file that users keep. Keys may be added to it, but none may go or change its meaning.
std::string encode_report(const Report& report);
/// Throws an InputError that names the file and what is wrong in it.
Report read_report(const std::filesystem::path& path);

// Only from this program to its own ranks.
std::string encode_request(const Request& request);
Request decode_request(const std::string& text);

}  // namespace lockstep::cli::bench
