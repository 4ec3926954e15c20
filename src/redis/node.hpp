#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "redis/connection.hpp"

namespace latchkey::detail::redis {

/// Which of a server's connections a request takes. Renewals have their own, so that no traffic
/// stands before them; and so does each count of replicas, because WAIT blocks a connection.
struct LaneId {
  bool renewals = false;
  int replicas = 0;

  bool operator<(const LaneId& other) const {
    return std::pair{renewals, replicas} < std::pair{other.renewals, other.replicas};
  }
};

/// A connection, and the confirmation of its writes by replicas.
class Lane {
 public:
  Lane(Loop& loop, Endpoint endpoint, const Login& login, Connection::Hooks hooks, int replicas);

  Connection& connection() { return connection_; }

  /// Succeeds once the replicas have every write that this connection has had a reply to. WAIT
  /// knows only its own connection, so call this from that reply's handler.
  void confirm(Time deadline, Done<bool> done);

 private:
  struct Write {
    Time deadline;
    Done<bool> done;
  };

  void ask();
  void on_answer(const Result<Reply>& result);

  Loop& loop_;
  Duration timeout_;
  int replicas_;
  Connection connection_;
  std::vector<Write> asked_;  // Covered by the one WAIT in flight.
  std::vector<Write> unasked_;
  bool asking_ = false;
  // A WAIT starts short, so that the requests behind it move on. But each also covers the newest
  // write, so it has to grow to the replicas' lag, or steady traffic would never be confirmed.
  static constexpr Duration first_slice = Millis{50};
  Duration slice_ = first_slice;
};

/// This client's channel on one server, where releases say whose turn it is.
class Subscription {
 public:
  enum class State { down, coming, live, denied };

  Subscription(Loop& loop, Endpoint endpoint, const Login& login, std::string channel,
               Listener& listener);

  /// Says that someone waits here: subscribes, or now and then checks that the link still works.
  State use();
  Connection& connection() { return connection_; }

 private:
  void subscribe();
  void on_lost(bool was_ready);

  Loop& loop_;
  Duration timeout_;
  std::string channel_;
  Listener& listener_;
  Connection connection_;
  State state_ = State::down;
  Time last_used_{};
  Time last_checked_{};
};

/// One server, and this client's connections to it.
class Node {
 public:
  class Owner {
   public:
    virtual void on_ready(Node& node, Connection& connection) = 0;
    virtual void on_lost(Node& node, bool was_ready) = 0;

   protected:
    ~Owner() = default;
  };

  Node(Loop& loop, Endpoint endpoint, const Login& login, Owner& owner)
      : loop_{loop}, endpoint_{std::move(endpoint)}, login_{login}, owner_{owner} {}

  [[nodiscard]] const Endpoint& endpoint() const { return endpoint_; }
  Lane& lane(LaneId id);
  Subscription& subscription(const std::string& channel, Listener& listener);
  /// Drops every connection, so that the next request finds whatever now answers at this address.
  void disconnect(const Fault& fault);

 private:
  Loop& loop_;
  Endpoint endpoint_;
  const Login& login_;
  Owner& owner_;
  std::map<LaneId, Lane> lanes_;
  std::unique_ptr<Subscription> subscription_;
};

}  // namespace latchkey::detail::redis
