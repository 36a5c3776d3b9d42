#pragma once

#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "lockstep/internal/files.h"

namespace lockstep::testing {

struct HttpReply {
  static HttpReply ok(const std::string& body);
  static HttpReply redirect(const std::string& path);

  std::string bytes{};
  /// Keeps the connection open afterwards, and says no more.
  bool then_stall = false;
};

/// A web server on a free loopback port. It answers 404 to paths that it was not given.
class HttpServer {
 public:
  HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  const std::string& address() const { return address_; }
  void serve(const std::string& path, const HttpReply& reply);
  /// The paths that were asked for, in order.
  std::vector<std::string> requests();

 private:
  void answer(internal::FileDescriptor connection);

  internal::FileDescriptor listener_;
  std::string address_;
  std::vector<internal::FileDescriptor> stalled_;
  std::mutex mutex_;
  std::map<std::string, HttpReply> replies_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace lockstep::testing
