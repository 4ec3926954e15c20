#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <sstream>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace service {

struct Response {
  int status = 200;
  std::string body;
};

/// Just enough HTTP for probes and a scraper. A real service has its own server.
class HttpServer {
 public:
  using Handler = std::function<Response(const std::string& path)>;

  HttpServer(const std::string& host, int port, Handler handler) : handler_{std::move(handler)} {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(static_cast<std::uint16_t>(port));
    const int yes = 1;
    ::setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    auto* any = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (::inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1 ||
        ::bind(listener_, any, size) != 0 || ::listen(listener_, 64) != 0 ||
        ::getsockname(listener_, any, &size) != 0) {
      throw std::system_error{errno, std::generic_category(), "cannot listen on " + host};
    }
    port_ = ntohs(address.sin_port);
    for (std::jthread& thread : threads_) thread = std::jthread{[this] { serve(); }};
  }
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  /// Requests that are under way still get their answers.
  ~HttpServer() {
    ::shutdown(listener_, SHUT_RDWR);
    threads_.clear();
    ::close(listener_);
  }

  [[nodiscard]] int port() const { return port_; }

 private:
  void serve() const {
    for (int peer = 0; (peer = ::accept(listener_, nullptr, nullptr)) >= 0 || errno != EINVAL;) {
      if (peer < 0) continue;
      const timeval patience{2, 0};
      ::setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
      std::array<char, 4096> request{};
      if (::recv(peer, request.data(), request.size() - 1, 0) > 0) {
        std::string method;
        std::string path;
        std::istringstream{request.data()} >> method >> path;
        const Response response = handler_(path);
        const std::string text = "HTTP/1.0 " + std::to_string(response.status) +
                                 " -\r\nContent-Type: text/plain; version=0.0.4\r\n\r\n" +
                                 response.body;
        ::send(peer, text.data(), text.size(), MSG_NOSIGNAL);
      }
      ::close(peer);
    }
  }

  Handler handler_;
  int listener_ = ::socket(AF_INET, SOCK_STREAM, 0);
  int port_ = 0;
  std::vector<std::jthread> threads_{8};
};

}  // namespace service
