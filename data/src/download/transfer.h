#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/data/download.h"

/// One attempt to fetch a URL, by libcurl.
namespace lockstep::data {

struct TransferRequest {
  std::string url;
  std::string token{};  ///< For this host alone, and not for one that it redirects to.
  int64_t offset = 0;
  bool gives_up_if_slow = false;
  /// If given, it gets the ETag of a transfer from the start, and a later part must have the same.
  std::string* etag = nullptr;
};

struct TransferFailure {
  enum class Kind {
    permanent,
    transient,
    unreachable,
    slow,
    cannot_resume,  ///< The server sent the whole file, or a part of another.
  };

  Kind kind;
  std::string cause;
  std::chrono::seconds retry_after{};
  int http_status = 0;
};

using Receiver = std::function<void(std::string_view)>;

/// Hands over the bytes from the offset on, piece by piece. Throws only what `receiver` does.
std::optional<TransferFailure> transfer(const TransferRequest& request, const Receiver& receiver,
                                        const DownloadOptions& options);

inline void report(const DownloadOptions& options, const std::string& message) {
  if (options.on_progress) options.on_progress(message);
}

}  // namespace lockstep::data
