#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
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
  /// The fence, or 0, if a release has said that the key is this token's, and the subscription has
  /// been unbroken from `since` until that message. It gives each once.
  std::optional<std::int64_t> take_grant(const std::string& token, Time since);

  Connection& connection() { return connection_; }

 private:
  void subscribe();
  void on_message(std::string_view message);
  void on_lost();

  Loop& loop_;
  std::string channel_;
  Listener& listener_;
  Connection connection_;
  State state_ = State::down;
  Time last_used_{};
  Time last_checked_{};
  Time live_since_ = never;
  std::map<std::string, std::int64_t, std::less<>> grants_;  // Fences, by token.
};

}  // namespace latchkey::detail::redis
