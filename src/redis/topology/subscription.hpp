#pragma once

#include <string>

#include <latchkey/detail/lock/listener.hpp>

#include "redis/wire/connection.hpp"

namespace latchkey::detail::redis {

/// This client's channel on one server, where releases say whose turn it is.
class Subscription {
 public:
  enum class State { down, subscribing, live, denied };

  Subscription(Loop& loop, Address address, const ConnectOptions& options, std::string channel,
               Listener& listener);

  /// Says that someone waits here: subscribes, or now and then checks that the link still works.
  State use();
  Connection& connection() { return connection_; }

 private:
  void subscribe();
  void on_lost();

  Loop& loop_;
  std::string channel_;
  Listener& listener_;
  Connection connection_;
  State state_ = State::down;
  Time last_used_{};
  Time last_checked_{};
};

}  // namespace latchkey::detail::redis
