#include "data/http_server.h"

#include <algorithm>
#include <chrono>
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

std::string HttpRequest::header(const std::string& name) const {
  const size_t line = text.find("\r\n" + name + ": ");
  if (line == std::string::npos) return {};
  const size_t start = line + name.size() + 4;
  return text.substr(start, text.find('\r', start) - start);
}

size_t HttpRequest::first_byte() const {
  const std::string range = header("Range");
  return range.empty() ? 0 : std::stoul(range.substr(range.find('=') + 1));
}

HttpReply HttpReply::ok(const std::string& body) {
  return {response("200 OK", body)};
}

HttpReply HttpReply::redirect(const std::string& path) {
  return {response("302 Found\r\nLocation: " + path, "moved")};
}

HttpReply HttpReply::error(int status, const std::string& header) {
  return {response(fmt::format("{} Error{}{}", status, header.empty() ? "" : "\r\n", header))};
}

HttpReply HttpReply::range(const std::string& body, const HttpRequest& request) {
  const size_t first = request.first_byte();
  if (first == 0) return ok(body);
  if (first >= body.size()) return error(416);
  return {response(fmt::format("206 Partial Content\r\nContent-Range: bytes {}-{}/{}", first,
                               body.size() - 1, body.size()),
                   body.substr(first))};
}

HttpReply HttpReply::cut_after(size_t body_bytes) const {
  return {bytes.substr(0, bytes.find("\r\n\r\n") + 4 + body_bytes)};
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
  serve(path, Handler([reply](const HttpRequest& /*request*/) { return reply; }));
}

void HttpServer::serve(const std::string& path, const Handler& handler) {
  const std::lock_guard lock(mutex_);
  handlers_[path] = handler;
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
      handlers_.contains(path) ? handlers_[path]({request}) : HttpReply::error(404);
  const size_t piece =
      reply.bytes_per_second > 0 ? reply.bytes_per_second / 10 : reply.bytes.size();
  for (size_t sent = 0; sent < reply.bytes.size(); sent += piece) {
    if (sent > 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    const size_t size = std::min(piece, reply.bytes.size() - sent);
    if (send(connection.get(), &reply.bytes[sent], size, MSG_NOSIGNAL) < 0) break;
  }
  if (reply.then_stall) stalled_.push_back(std::move(connection));
}

}  // namespace lockstep::testing
