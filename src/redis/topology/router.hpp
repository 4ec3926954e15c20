#pragma once

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "redis/topology/safeguards.hpp"
#include "redis/topology/topology.hpp"

namespace latchkey::detail::redis {

/// Gets each request to the primary that has its key, through redirections and flushed scripts.
class Router final : private Topology::Owner {
 public:
  Router(Loop& loop, Listener& listener, const ClientOptions& client, Config config,
         ConnectOptions options, TopologyFactory make_topology);
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;
  ~Router() = default;

  /// `done` is called later, never at once.
  void send(Request request) override;

  /// The primary that has the slot, as far as is known without asking; or null.
  [[nodiscard]] const Node* last_known(Slot slot) const { return topology_->last_known(slot); }
  /// The node at an address that the Cluster has announced.
  Node& node(const Endpoint& endpoint) { return topology_->node(endpoint); }
  /// Keeps this client subscribed on the server that has `slot`.
  Subscription::State subscribe(Slot slot);
  /// Whether the server is known to be a proxy that closes on commands it doesn't know.
  [[nodiscard]] bool behind_strict_proxy() const;
  /// Whether the URL is known to lead to a Cluster.
  [[nodiscard]] bool in_cluster() const { return topology_ == cluster_.get(); }
  /// Whether a server is known to have replicas, or to be watched by some who could replace it.
  /// Callable from any thread.
  [[nodiscard]] bool can_fail_over() const { return can_fail_over_; }
  [[nodiscard]] Topology& topology() const { return *topology_; }
  Safeguards& safeguards() { return safeguards_; }
  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] const ConnectOptions& connect_options() const { return options_; }
  /// Names this client in queues and in its channel.
  [[nodiscard]] const std::string& client_id() const { return client_id_; }
  /// For messages; callable from any thread.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  struct InFlight {
    explicit InFlight(Request&& given) : request{std::move(given)} {}

    Request request;
    Node* node = nullptr;
    DataConnection* connection = nullptr;
    int detours = 0;       // Redirections, and changes of connection.
    bool asking = false;   // Sent on by ASK, which holds for one command.
    bool overdue = false;  // A renewal that has waited long enough for its server to be found.
    std::optional<ServerError> refusal = {};  // See `ask_for_min_replicas`.
  };
  using Flights = std::list<InFlight>;
  using Ref = Flights::iterator;

  void choose_node(Ref flight);
  static bool may_skip_discovery(Ref flight, const Node* node);
  void park(Ref flight);
  void send_overdue_renewals();
  void choose_again(Ref flight);
  void choose_connection(Ref flight);
  void write(Ref flight);
  void hold_back(Ref flight);
  bool passes_safeguards(Ref flight);
  void ask_for_grace(Ref flight, std::optional<Slot> slot);
  void on_grace_error(Ref flight, std::string_view text, bool own_slot);
  void ask_for_min_replicas(Ref flight);
  void on_not_connected(Ref flight, Fault fault);
  void on_result(Ref flight, const Result<Reply>& result);
  void on_error(Ref flight, std::string_view text);
  bool redirect(Ref flight, std::string_view text, bool for_good);
  void fail(Ref flight, ServerError error);
  void finish(Ref flight, const Response& response);

  void resume(const Node* node, const std::optional<Fault>& fault) override;
  void on_status(const Node& node, const ServerStatus& status) override;
  void use_cluster(bool cluster) override;
  [[nodiscard]] bool uses(const Node& node) const override {
    return std::ranges::any_of(in_flight_, [&node](const InFlight& each) {
      return each.node == &node || each.request.node == &node;
    });
  }

  Loop& loop_;
  Listener& listener_;
  const std::string& prefix_;
  Safeguards safeguards_;
  const Config config_;
  const ConnectOptions options_;
  const std::string address_ = config_.address();
  const std::string client_id_ = random_uuid();
  const std::string channel_;
  const TopologyFactory make_topology_;
  Flights in_flight_;
  std::vector<Ref> parked_;  // Until their node, or its address, is known.
  Timer overdue_timer_{loop_, [this] { send_overdue_renewals(); }};

  // One host may be a Cluster's node, or become one, so a client may need both.
  std::unique_ptr<Topology> single_primary_;
  std::unique_ptr<Topology> cluster_;
  Topology* topology_ = nullptr;

  std::atomic<bool> can_fail_over_ = !config_.service.empty();
};

}  // namespace latchkey::detail::redis
