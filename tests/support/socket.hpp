#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace support {

/// Throws std::system_error for the current errno.
[[noreturn]] void throw_errno(const std::string& action);

/// Owns a file descriptor. All that tests/support opens are closed on exec.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_{fd} {}
  Fd(Fd&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// A TCP port on 127.0.0.1 that the kernel gives to nobody else while this object lives, so that
/// parallel tests never collide, even while a server restarts. A server that sets SO_REUSEADDR can
/// listen on it. Until one does, connections are refused, which makes it a safe "server is down".
class Port {
 public:
  Port();
  /// Reserves that very port, if it is free.
  static std::optional<Port> try_reserve(int number);

  int number() const { return number_; }
  /// "127.0.0.1:<number>"
  std::string address() const { return "127.0.0.1:" + std::to_string(number_); }
  /// A new listening socket on the port.
  Fd listen() const;

 private:
  Port(Fd socket, int number) : socket_{std::move(socket)}, number_{number} {}

  Fd socket_;
  int number_ = 0;
};

enum class Blocking { yes, no };

/// Connects to 127.0.0.1. Empty on failure. Blocking reads and writes give up after kPatience.
Fd connect_tcp(int port, Blocking blocking = Blocking::yes);
/// Connects to a Unix socket, in the same way.
Fd connect_unix(const std::string& path);
/// The next connection to `listener`; empty on failure.
Fd accept_from(const Fd& listener, Blocking blocking);

/// Sends all of `bytes` on a blocking socket, without SIGPIPE. False if the peer is gone.
bool send_all(const Fd& socket, std::string_view bytes);
/// The next bytes from a blocking socket; empty at its end or on failure.
std::string receive_some(const Fd& socket);

enum class Close { fin, reset };

/// Ends a connection, or stops a listener, even if a forked child has a copy of the descriptor.
void hang_up(const Fd& socket, Close how = Close::fin);

}  // namespace support
