#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "lockstep/internal/files.h"

namespace lockstep::testing {

struct HttpRequest {
  /// Empty if it is absent.
  std::string header(const std::string& name) const;
  size_t first_byte() const;

  std::string text;
};

struct HttpReply {
  static HttpReply ok(const std::string& body);
  static HttpReply redirect(const std::string& path);
  static HttpReply error(int status, const std::string& header = "");
  /// The part of `body` that the request asks for.
  static HttpReply range(const std::string& body, const HttpRequest& request);

  /// The connection ends after so many bytes of the body.
  HttpReply cut_after(size_t body_bytes) const;

  std::string bytes{};
  /// Keeps the connection open afterwards, and says no more.
  bool then_stall = false;
  size_t bytes_per_second = 0;  ///< Without a limit by default.
};

/// A web server on a free loopback port. It answers 404 to paths that it was not given.
class HttpServer {
 public:
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  const std::string& address() const { return address_; }
  void serve(const std::string& path, const HttpReply& reply);
  void serve(const std::string& path, const Handler& handler);
  /// The paths that were asked for, in order.
  std::vector<std::string> requests();

 private:
  void answer(internal::FileDescriptor connection);

  internal::FileDescriptor listener_;
  std::string address_;
  std::vector<internal::FileDescriptor> stalled_;
  std::mutex mutex_;
  std::map<std::string, Handler> handlers_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace lockstep::testing
