#pragma once

#include <functional>
#include <optional>

#include "redis/topology/node.hpp"
#include "redis/wire/keys.hpp"
#include "redis/wire/server_error.hpp"

namespace latchkey::detail::redis {

/// How a request ended: with a reply that is no error, with an error, or held back.
struct Response {
  Reply reply = {};
  Node* node = nullptr;  ///< Where the reply came from.
  DataConnection* connection = nullptr;
  std::optional<ServerError> error = {};
  bool held_back = false;  ///< It was not sent: see `Request::reclaims` and `Request::direct_only`.

  /// Only without an error.
  [[nodiscard]] const ServerStatus& status() const { return connection->server().status; }

  /// Only without an error: whether the server is not the one that granted a lock.
  [[nodiscard]] bool from_successor_of(Incarnation granted_by) const {
    return granted_by != 0 && granted_by != status().incarnation;
  }

  /// The request may succeed if it names fewer keys.
  [[nodiscard]] bool side_key_refused() const {
    using Kind = ServerError::Kind;
    return error && (error->kind == Kind::migrating || error->kind == Kind::cross_slot ||
                     error->forbidden());
  }
};

struct Request {
  Command command;
  Slot slot = 0;
  std::function<void(const Response&)> done;
  Traffic traffic = {};
  bool takes_lock = false;          ///< It is held back during the restart grace, and by eviction.
  bool needs_fresh_status = false;  ///< On a server that can evict, no recent status will do.
  /// If set, it is sent only while a lock that this incarnation granted may be reclaimed.
  Incarnation reclaims = 0;
  bool direct_only = false;  ///< It is not sent to a proxy, which may keep its keys apart.
  bool keeps_order = false;  ///< Later requests must not pass it while it is resent after NOSCRIPT.
  Batching batch = {};       ///< Router fills in its slot.
  Node* node = nullptr;      ///< Where it goes. Null: to the primary that has the slot.
};

/// A request's `done` that passes faults on, and has `decode` turn a reply into a Result<T>.
template <class T, class Decode>
auto decoded(Done<T> done, Decode decode) {
  return [done = std::move(done), decode](const Response& response) {
    response.error ? done(response.error->fault) : done(decode(response.reply));
  };
}

}  // namespace latchkey::detail::redis
