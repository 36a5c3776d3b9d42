#include "download/fetch.h"

#include <array>
#include <chrono>
#include <exception>
#include <fstream>
#include <memory>
#include <mutex>
#include <string_view>

#include <curl/curl.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/digest.h"
#include "lockstep/internal/files.h"

namespace lockstep::data {
namespace {

using internal::reject;
using Clock = std::chrono::steady_clock;

/// Several times the largest data set, so that a server that never stops cannot fill the disk.
constexpr size_t max_bytes = size_t{1} << 30;
constexpr auto report_interval = std::chrono::seconds(5);

class Transfer {
 public:
  Transfer(const std::string& url, const Receiver& receiver, const DownloadOptions& options)
      : url_(url), receiver_(receiver), options_(options) {}

  void run() {
    static std::once_flag initialised;
    std::call_once(initialised, [] { curl_global_init(CURL_GLOBAL_DEFAULT); });
    const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
    CURL* curl = handle.get();
    internal::require(curl != nullptr, "cannot download {}: libcurl did not start", url_);

    std::array<char, CURL_ERROR_SIZE> cause{};
    curl_easy_setopt(curl, CURLOPT_URL, url_.c_str());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "lockstep");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, this);

    const CURLcode status = curl_easy_perform(curl);
    if (error_) std::rethrow_exception(error_);
    if (status != CURLE_OK) {
      reject("cannot download {}: {}", url_,
             cause[0] != '\0' ? cause.data() : curl_easy_strerror(status));
    }
  }

 private:
  static size_t on_data(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.attempt([&] { transfer.receive({bytes, count}); }) ? count : 0;
  }

  /// libcurl calls this at least once a second, from before it connects.
  static int on_tick(void* self, curl_off_t total, curl_off_t /*received*/,
                     curl_off_t /*upload_total*/, curl_off_t /*uploaded*/) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.attempt([&] { transfer.watch(total); }) ? 0 : 1;
  }

  /// Exceptions must not pass through libcurl, so the first is kept until it has returned.
  template <typename Action>
  bool attempt(const Action& action) {
    try {
      if (!error_) action();
    } catch (...) {
      error_ = std::current_exception();
    }
    return !error_;
  }

  void receive(std::string_view bytes) {
    received_ += bytes.size();
    if (received_ > max_bytes) reject("cannot download {}: it is far too large", url_);
    receiver_(bytes);
    last_data_ = Clock::now();
  }

  void watch(curl_off_t total) {
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> silence = now - last_data_;
    if (silence > options_.stall_timeout) {
      reject("cannot download {}: the server sent nothing for {:.0f} s", url_, silence.count());
    }
    if (now - last_report_ < report_interval) return;
    last_report_ = now;
    const std::string of_total =
        total > 0 ? fmt::format(" of {:.1f}", static_cast<double>(total) / 1e6) : "";
    report(options_,
           fmt::format("received {:.1f}{} MB", static_cast<double>(received_) / 1e6, of_total));
  }

  const std::string& url_;
  const Receiver& receiver_;
  const DownloadOptions& options_;
  size_t received_ = 0;
  Clock::time_point last_data_ = Clock::now();
  Clock::time_point last_report_ = Clock::now();
  std::exception_ptr error_;
};

}  // namespace

void transfer(const std::string& url, const Receiver& receiver, const DownloadOptions& options) {
  report(options, fmt::format("downloading {}", url));
  Transfer(url, receiver, options).run();
}

void fetch(const std::string& url, const std::string& md5, const std::filesystem::path& path,
           const DownloadOptions& options) {
  internal::AtomicFile file(path);
  internal::Digest digest(internal::Digest::Kind::md5);
  const auto receive = [&](std::string_view bytes) {
    file.write(bytes);
    digest.add(bytes);
  };
  transfer(url, receive, options);
  const std::string actual = digest.finish();
  if (actual != md5) {
    reject("cannot download {}: its MD5 checksum is {}, but should be {}", url, actual, md5);
  }
  if (has_md5(path, md5)) return;  // On a file system without locks, another process was first.

  const std::string aside = path.string() + ".replaced";
  std::error_code nothing_there;
  std::filesystem::rename(path, aside, nothing_there);
  file.commit();
  if (!nothing_there) report(options, fmt::format("kept the earlier file as {}", aside));
  report(options, fmt::format("saved {}", path.string()));
}

bool has_md5(const std::filesystem::path& path, std::string_view md5) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return false;
  internal::Digest sum(internal::Digest::Kind::md5);
  std::vector<char> block(size_t{1} << 20);
  while (file) {
    file.read(block.data(), std::ssize(block));
    sum.add({block.data(), static_cast<size_t>(file.gcount())});
  }
  return sum.finish() == md5;
}

}  // namespace lockstep::data
