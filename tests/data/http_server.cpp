#include "data/http_server.h"

#include <cstdlib>
#include <utility>

#include <arpa/inet.h>
#include <sys/socket.h>

#include "lockstep/internal/check.h"

namespace lockstep::testing {
namespace {

std::string response(const std::string& status_and_headers, const std::string& body = "") {
  return fmt::format("HTTP/1.1 {}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}",
                     status_and_headers, body.size(), body);
}

}  // namespace

HttpReply HttpReply::ok(const std::string& body) {
  return {response("200 OK", body)};
}

HttpReply HttpReply::redirect(const std::string& path) {
  return {response("302 Found\r\nLocation: " + path, "moved")};
}

HttpServer::HttpServer() : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  setenv("no_proxy", "*", 1);  // Otherwise a configured proxy would get the tests' requests.

  sockaddr_in local{};
  local.sin_family = AF_INET;
  local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(local);
  auto* generic = reinterpret_cast<sockaddr*>(&local);
  internal::require(bind(listener_.get(), generic, size) == 0 && listen(listener_.get(), 16) == 0 &&
                        getsockname(listener_.get(), generic, &size) == 0,
                    "cannot listen on loopback");
  address_ = fmt::format("http://127.0.0.1:{}", ntohs(local.sin_port));

  thread_ = std::thread([this] {
    while (true) {
      internal::FileDescriptor connection(accept(listener_.get(), nullptr, nullptr));
      if (!connection.is_open()) return;
      answer(std::move(connection));
    }
  });
}

HttpServer::~HttpServer() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

void HttpServer::serve(const std::string& path, const HttpReply& reply) {
  const std::lock_guard lock(mutex_);
  replies_[path] = reply;
}

std::vector<std::string> HttpServer::requests() {
  const std::lock_guard lock(mutex_);
  return requests_;
}

void HttpServer::answer(internal::FileDescriptor connection) {
  std::string request;
  while (!request.ends_with("\r\n\r\n")) {
    char byte = 0;
    if (recv(connection.get(), &byte, 1, 0) != 1) return;
    request += byte;
  }
  const size_t start = request.find('/');
  const std::string path = request.substr(start, request.find(' ', start) - start);

  const std::lock_guard lock(mutex_);
  requests_.push_back(path);
  const HttpReply reply =
      replies_.contains(path) ? replies_[path] : HttpReply{response("404 Not Found")};
  send(connection.get(), reply.bytes.data(), reply.bytes.size(), MSG_NOSIGNAL);
  if (reply.then_stall) stalled_.push_back(std::move(connection));
}

}  // namespace lockstep::testing
