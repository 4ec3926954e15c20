#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "redis/topology/address_choice.hpp"
#include "redis/topology/replica_rule.hpp"
#include "redis/topology/restart_grace.hpp"
#include "redis/topology/subscription.hpp"
#include "redis/wire/data_connection.hpp"

namespace latchkey::detail::redis {

/// What a request is, which decides the connection that it takes.
struct Traffic {
  /// Each has a connection of its own, so that neither a backlog of calls nor a large value stands
  /// before a renewal. The spare is for renewals whose own connection has gone silent.
  enum class Kind { calls, values, renewals, spare };

  Kind kind = Kind::calls;
  /// Each count of replicas also gets a connection of its own, because WAIT blocks one.
  int replicas = 0;
  /// For a renewal: a connection whose oldest request has waited this long is of no use.
  Duration timeout = forever;
};

/// One server, and this client's connections to it. They all go to one address, and if a host name
/// moves, they all move.
class Node {
 public:
  class Owner {
   public:
    /// `up_to_date` may be true now; or, with a fault, the host name has no address.
    virtual void on_address(Node& node, const std::optional<Fault>& fault) = 0;
    virtual void on_status(const Node& node, const ServerStatus& status) = 0;
    /// A connection broke, or there is none and none can be made.
    virtual void on_lost(Node& node) = 0;

   protected:
    ~Owner() = default;
  };

  /// `options` must outlive it.
  Node(Loop& loop, Endpoint endpoint, const ConnectOptions& options, Listener& listener,
       Owner& owner);

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  /// Whether its address is known and recent. If not, wait for `on_address`.
  bool up_to_date() { return !choice_ || choice_->up_to_date(); }
  /// Any connection that is ready, or null.
  [[nodiscard]] const Connection* ready_connection() const;
  [[nodiscard]] bool has_address() const { return address_.has_value(); }
  [[nodiscard]] bool behind_strict_proxy() const;
  [[nodiscard]] bool ever_connected() const { return ever_connected_; }
  /// Whether a request has just failed to connect, or has gone unanswered for `time`.
  [[nodiscard]] bool in_trouble(Duration time) const;
  /// As `Connection::at_rest`.
  [[nodiscard]] bool at_rest();
  RestartGrace& grace() { return grace_; }
  [[nodiscard]] const RestartGrace& grace() const { return grace_; }
  ReplicaRule& replicas() { return replicas_; }

  /// The traffic's own connection; or, if that doesn't work, any that does. Only if it
  /// `has_address`.
  DataConnection& connection_for(const Traffic& traffic);
  /// Keeps this client subscribed to `channel` here.
  Subscription::State subscribe(const std::string& channel);

  /// Null until `subscribe` has made it.
  Subscription* subscription() { return subscription_ ? &*subscription_ : nullptr; }

  /// Drops every connection, so that the next request finds whatever now answers at this address.
  /// The held locks are checked.
  void disconnect(const Fault& fault);
  /// The server says that it can't serve, so another of the name's addresses may do better.
  void suspect_address();

 private:
  using Key = std::pair<Traffic::Kind, int>;

  DataConnection& connection(Traffic::Kind kind, int replicas);
  DataConnection& connection_for_renewal(const Traffic& traffic);
  DataConnection* substitute(const Traffic& traffic, bool any_replicas);
  void on_choice(const Result<Address>& choice);
  void on_status(const Connection& connection, bool new_incarnation);
  void on_connection_lost(Connection::Loss loss, const Fault& fault);
  [[nodiscard]] bool in_use() const;

  Loop& loop_;
  const Endpoint endpoint_;
  const ConnectOptions& options_;
  Listener& listener_;
  Owner& owner_;
  std::optional<AddressChoice> choice_;  // None for a numeric address.
  std::optional<Address> address_;
  std::map<Key, DataConnection> connections_;
  std::optional<Subscription> subscription_;
  RestartGrace grace_{options_.restart_grace};
  ReplicaRule replicas_;
  bool ever_connected_ = false;
  bool disconnecting_ = false;
};

}  // namespace latchkey::detail::redis
