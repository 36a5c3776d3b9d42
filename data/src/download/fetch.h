#pragma once

#include <filesystem>
#include <string>

#include "lockstep/data/download.h"

namespace lockstep::data {

using Receiver = std::function<void(std::string_view)>;

/// Hands over what is at `url` piece by piece, or throws InputError.
void transfer(const std::string& url, const Receiver& receiver, const DownloadOptions& options);

/// Saves what is at `url` as `path` if it has the right MD5, or throws InputError and changes
/// nothing. A file that was at `path` is kept beside it, with ".replaced" added to its name.
void fetch(const std::string& url, const std::string& md5, const std::filesystem::path& path,
           const DownloadOptions& options);

inline void report(const DownloadOptions& options, const std::string& message) {
  if (options.on_progress) options.on_progress(message);
}

/// False also if the file cannot be read.
bool has_md5(const std::filesystem::path& path, std::string_view md5);

}  // namespace lockstep::data
