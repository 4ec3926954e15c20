#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <utility>

#include "net/survey.hpp"
#include "redis/wire/connection.hpp"

namespace latchkey::detail::redis {

/// A connection to each address of a Survey, for its questions.
class Probes {
 public:
  /// They give up after half of the timeout, so that a caller hears why before its own runs out.
  Probes(Loop& loop, const Survey& survey, ConnectOptions options)
      : loop_{loop}, survey_{survey}, options_{std::move(options)} {
    options_.timeout /= 2;
  }

  Connection& operator[](std::size_t index) {
    const Address& address = survey_.entries()[index].address;
    while (connections_.size() <= index) {
      connections_.emplace_back(loop_, address, options_, Connection::Hooks{});
    }
    Connection& connection = connections_[index];
    if (connection.address() != address) connection.move_to(address, not_needed());
    return connection;
  }

  [[nodiscard]] bool at_rest() const {
    return std::ranges::all_of(connections_, &Connection::at_rest);
  }

  void close(std::size_t index) { connections_[index].drop(not_needed()); }

  void close_all() {
    for (Connection& connection : connections_) connection.drop(not_needed());
  }

 private:
  static Fault not_needed() { return outage("the connection is no longer needed"); }

  Loop& loop_;
  const Survey& survey_;
  ConnectOptions options_;
  std::deque<Connection> connections_;
};

}  // namespace latchkey::detail::redis
