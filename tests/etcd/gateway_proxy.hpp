#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <string>

#include "etcd/http_parser.hpp"
#include "support/fake_server.hpp"

namespace etcd_test {

inline std::string http_reply(const std::string& status, const std::string& body) {
  return std::string{"HTTP/1.1 "}
      .append(status)
      .append("\r\nContent-Length: ")
      .append(std::to_string(body.size()))
      .append("\r\n\r\n")
      .append(body);
}

/// An error as etcd's gateway words it.
inline std::string grpc_error(int code, const std::string& message) {
  return http_reply("400 Bad Request", std::string{R"({"code":)"} + std::to_string(code) +
                                           R"(,"message":"etcdserver: )" + message + R"("})");
}

inline bool contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

/// Sends one request to a real etcd, and gives its whole response.
inline std::string forward(int port, const std::string& request) {
  const support::Fd server = support::connect_tcp(port);
  support::send_all(server, request);
  latchkey::detail::etcd::HttpParser parser;
  std::string response;
  while (!parser.complete()) {
    const std::string part = support::receive_some(server);
    if (part.empty() || parser.feed(part)) break;
    response += part;
  }
  return response;
}

/// A server whose responses come from a function of the request, so that a test can play another
/// version of etcd, or a proxy in front of it. It refuses watches, so waiters poll.
class GatewayProxy {
 public:
  using Respond = std::function<std::string(const std::string& request)>;

  explicit GatewayProxy(Respond respond)
      : respond_{std::move(respond)}, server_{[this](const support::Fd& peer) { serve(peer); }} {}

  [[nodiscard]] std::string address() const { return server_.address(); }
  [[nodiscard]] std::size_t requests() const { return requests_; }

 private:
  void serve(const support::Fd& peer) {
    for (std::string request; !(request = support::receive_some(peer)).empty();) {
      ++requests_;
      if (contains(request, "/v3/watch") || !support::send_all(peer, respond_(request))) return;
    }
  }

  Respond respond_;
  std::atomic<std::size_t> requests_ = 0;
  support::FakeServer server_;
};

}  // namespace etcd_test
