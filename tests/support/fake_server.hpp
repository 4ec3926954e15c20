#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/socket.hpp"

namespace support {

/// A loopback server that says whatever a test wants. Each connection gets a thread.
class FakeServer {
 public:
  /// Talks to one client with send_all() and receive_some(). The connection closes when it returns,
  /// which it must do once either of them fails.
  using Handler = std::function<void(const Fd& client)>;

  explicit FakeServer(Handler handler);
  /// On each connection, answers every read with the next of `replies`, and then stays silent.
  static FakeServer replying(std::vector<std::string> replies);
  /// Answers the first read with `head`, and then with `body` over and over.
  static FakeServer endless(std::string head, std::string body);
  ~FakeServer();

  int port() const;
  /// "127.0.0.1:<port>"
  std::string address() const;
  std::string url() const { return "redis://" + address(); }
  /// How many connections were ever accepted.
  std::size_t accepted() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace support
