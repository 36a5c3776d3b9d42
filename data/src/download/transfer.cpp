#include "download/transfer.h"

#include <array>
#include <exception>
#include <memory>
#include <mutex>

#include <curl/curl.h>
#include <strings.h>

#include "lockstep/internal/check.h"
#include "lockstep/internal/environment.h"

namespace lockstep::data {
namespace {

using FailureKind = TransferFailure::Kind;
using CurlLong = decltype(0L);

/// Several times the largest data set, so that a server that never stops cannot fill the disk.
constexpr int64_t max_bytes = int64_t{1} << 30;
constexpr CurlLong slow_bytes_per_second = 200'000;
constexpr auto report_interval = std::chrono::seconds(5);

/// The curl program reads these variables, but the library does not.
void trust_certificates_from_environment(CURL* curl) {
  // Each overrides the one before.
  for (const char* name :
       {"SSL_CERT_DIR", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    const std::string path = internal::environment_variable(name);
    if (path.empty()) continue;
    std::error_code left_to_libcurl;
    const bool is_folder = std::string_view(name) == "SSL_CERT_DIR" ||
                           std::filesystem::is_directory(path, left_to_libcurl);
    curl_easy_setopt(curl, is_folder ? CURLOPT_CAPATH : CURLOPT_CAINFO, path.c_str());
    curl_easy_setopt(curl, is_folder ? CURLOPT_PROXY_CAPATH : CURLOPT_PROXY_CAINFO, path.c_str());
  }
}

FailureKind kind_of_failure(CURLcode status, CurlLong http_status) {
  switch (status) {
    case CURLE_HTTP_RETURNED_ERROR:
      return http_status == 408 || http_status == 429 || http_status >= 500
                 ? FailureKind::transient
                 : FailureKind::permanent;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT: return FailureKind::unreachable;
    case CURLE_OPERATION_TIMEDOUT: return FailureKind::slow;
    case CURLE_RANGE_ERROR:
    case CURLE_BAD_DOWNLOAD_RESUME: return FailureKind::cannot_resume;
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: return FailureKind::transient;
    default: return FailureKind::permanent;
  }
}

class Transfer {
 public:
  Transfer(const TransferRequest& request, const Receiver& receiver, const DownloadOptions& options)
      : request_(request), receiver_(receiver), options_(options), size_(request.offset) {}

  std::optional<TransferFailure> run() {
    static std::once_flag initialised;
    std::call_once(initialised, [] { curl_global_init(CURL_GLOBAL_DEFAULT); });
    const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
    CURL* curl = handle.get();
    internal::require(curl != nullptr, "cannot download {}: libcurl did not start", request_.url);
    set_options(curl);

    const CURLcode status = curl_easy_perform(curl);
    if (error_) std::rethrow_exception(error_);
    CurlLong http_status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http_status);
    const bool is_past_the_end = http_status == 416;
    if (failure_ || status == CURLE_OK || is_past_the_end) return failure_;

    curl_off_t retry_after = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
    std::string cause = cause_[0] != '\0' ? cause_.data() : curl_easy_strerror(status);
    if (status == CURLE_PEER_FAILED_VERIFICATION)
      cause += "; SSL_CERT_FILE can name the certificates to trust";
    return TransferFailure{kind_of_failure(status, http_status), cause,
                           std::chrono::seconds(retry_after), static_cast<int>(http_status)};
  }

 private:
  using Clock = std::chrono::steady_clock;

  void set_options(CURL* curl) {
    curl_easy_setopt(curl, CURLOPT_URL, request_.url.c_str());
    curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, curl_off_t{request_.offset});
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "lockstep");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause_.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, this);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, this);
    trust_certificates_from_environment(curl);
    if (!request_.token.empty()) {
      curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request_.token.c_str());
    }
    if (request_.gives_up_if_slow) {
      const auto time = std::chrono::ceil<std::chrono::seconds>(options_.stall_timeout / 2);
      curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, slow_bytes_per_second);
      curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, CurlLong{time.count()});
    }
  }

  static size_t on_data(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.attempt([&] { transfer.receive({bytes, count}); }) ? count : 0;
  }

  static size_t on_header(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.attempt([&] { transfer.read_header({bytes, count}); }) ? count : 0;
  }

  /// libcurl calls this at least once a second, from before it connects.
  static int on_tick(void* self, curl_off_t total, curl_off_t /*received*/,
                     curl_off_t /*upload_total*/, curl_off_t /*uploaded*/) {
    auto& transfer = *static_cast<Transfer*>(self);
    return transfer.attempt([&] { transfer.watch(total); }) ? 0 : 1;
  }

  /// Returns whether to go on. Exceptions must not pass through libcurl, so one is kept for later.
  template <typename Action>
  bool attempt(const Action& action) {
    try {
      if (!error_ && !failure_) action();
    } catch (...) {
      error_ = std::current_exception();
    }
    return !error_ && !failure_;
  }

  void read_header(const std::string& line) {
    const std::string name = "etag:";
    if (line.starts_with("HTTP/")) etag_.clear();  // That was a redirect's.
    if (strncasecmp(line.c_str(), name.c_str(), name.size()) == 0) etag_ = line.substr(name.size());
  }

  void receive(std::string_view bytes) {
    if (request_.etag != nullptr && request_.offset == 0) *request_.etag = etag_;
    if (request_.etag != nullptr && *request_.etag != etag_) {
      failure_ = {FailureKind::cannot_resume, "the file has changed on the server"};
      return;
    }
    size_ += std::ssize(bytes);
    if (size_ > max_bytes) {
      failure_ = {FailureKind::permanent, "it is larger than the limit of 1 GiB"};
      return;
    }
    receiver_(bytes);
    last_data_ = Clock::now();
  }

  void watch(curl_off_t total) {
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> silence = now - last_data_;
    if (silence > options_.stall_timeout) {
      failure_ = {FailureKind::transient,
                  fmt::format("the server sent nothing for {:.0f} s", silence.count())};
    }
    if (now - last_report_ < report_interval) return;
    last_report_ = now;
    const auto megabytes = [](int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
    const std::string of_total =
        total > 0 ? fmt::format(" of {:.1f}", megabytes(request_.offset + total)) : "";
    report(options_, fmt::format("received {:.1f}{} MB", megabytes(size_), of_total));
  }

  const TransferRequest& request_;
  const Receiver& receiver_;
  const DownloadOptions& options_;
  int64_t size_;
  std::string etag_;
  Clock::time_point last_data_ = Clock::now();
  Clock::time_point last_report_ = Clock::now();
  std::array<char, CURL_ERROR_SIZE> cause_{};
  std::optional<TransferFailure> failure_;
  std::exception_ptr error_;
};

}  // namespace

std::optional<TransferFailure> transfer(const TransferRequest& request, const Receiver& receiver,
                                        const DownloadOptions& options) {
  return Transfer(request, receiver, options).run();
}

}  // namespace lockstep::data
