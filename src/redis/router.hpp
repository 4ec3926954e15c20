#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "redis/backend.hpp"
#include "redis/server_error.hpp"
#include "redis/topology.hpp"

namespace latchkey::detail::redis {

/// How a call ended: with a reply that is no error, with a fault, or held back.
struct Response {
  Reply reply = {};
  Lane* lane = nullptr;  ///< Where the reply came from.
  std::optional<ServerError> error = {};
  Duration grace_left = {};  ///< If positive, it was not sent: the server started too recently.

  /// The request may succeed if it names fewer keys.
  [[nodiscard]] bool side_key_refused() const;
};

struct Call {
  Command command;
  Slot slot = 0;
  std::function<void(const Response&)> done;
  LaneId lane = {};
  Duration patience = {};  ///< Zero: the client's timeout.
  bool takes_lock = false;
};

/// Gets each call to the primary that has its key, through redirections and flushed scripts.
class Router final : private Node::Owner, private Topology::Owner {
 public:
  Router(Loop& loop, Listener& listener, const ClientOptions& options, const Config& config,
         VerifyServer verify);
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;
  ~Router() = default;

  void send(Call call);

  /// Keeps this client subscribed on the server that has `slot`.
  Subscription::State listen(Slot slot);
  /// Names this client in queues and in its channel.
  [[nodiscard]] const std::string& client_id() const { return client_id_; }
  /// For messages; callable from any thread.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  struct Trip {
    Call call;
    Node* node = nullptr;
    int redirections = 0;
    bool asking = false;  // Sent on by ASK, which holds for one command.
  };
  using TripRef = std::list<Trip>::iterator;

  void route(TripRef trip);
  void dispatch(TripRef trip);
  bool held_for_grace(TripRef trip, Connection& connection);
  void on_result(TripRef trip, const Result<Reply>& result);
  void on_error(TripRef trip, std::string_view text);
  bool redirect(TripRef trip, std::string_view text, bool for_good);
  void fail(TripRef trip, ServerError error);
  void finish(TripRef trip, const Response& response);

  void on_ready(Node& node, Connection& connection) override;
  void on_lost(Node& node, bool was_ready) override;
  Node& node(const Endpoint& endpoint) override;
  void on_settled(const std::optional<Fault>& fault) override;
  void on_failover() override;

  Loop& loop_;
  Listener& listener_;
  const ClientOptions& options_;
  Login login_;
  std::string address_;
  std::string client_id_ = random_uuid();
  std::string channel_;
  std::list<Trip> trips_;
  std::vector<TripRef> parked_;
  std::map<std::string, Node> nodes_;
  std::unique_ptr<Topology> topology_;
  bool warned_of_eviction_ = false;
  Time warned_of_grace_until_{};
};

}  // namespace latchkey::detail::redis
