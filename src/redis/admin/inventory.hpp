#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "store/node_report.hpp"

#include "net/fan_out.hpp"
#include "redis/cluster/slot_map.hpp"
#include "redis/sentinel/sentinel_votes.hpp"
#include "redis/url/config.hpp"
#include "redis/wire/connection.hpp"
#include "redis/wire/server_error.hpp"

namespace latchkey::detail::redis {

/// Fills in what the reply to INFO says.
void read_info(Reply reply, NodeReport& report);

/// One description of every node of a Cluster or of a Sentinel service. It asks the URL's hosts,
/// and then the nodes that they name, over connections of its own. It ends within the timeout, and
/// must live until the loop stops; so it keeps the `previous` one alive.
class Inventory {
 public:
  Inventory(Loop& loop, const Config& config, ConnectOptions options, std::string prefix,
            Done<NodeReports> done, std::shared_ptr<Inventory> previous);

 private:
  /// A node as another node describes it.
  struct Peer {
    Endpoint address;
    std::string id;
    bool down = false;
  };

  /// What one node has said. Which fields are set depends on what it was asked.
  struct Description {
    NodeReport report;
    ServerInfo server;
    SlotMap map;
    std::string map_withheld;
    std::string id;
    std::optional<SentinelVote> vote;
    std::vector<Peer> replicas;
    std::vector<Peer> sentinels;
  };
  using Visit = FanOut<Description>::Visit;
  using Visits = FanOut<Description>::Visits;

  struct Question {
    Command command;
    std::function<void(Reply, Description&)> read;
  };
  using Questions = std::vector<Question>;

  // inventory.cpp
  void ask(const Address& address, const ConnectOptions& options, Questions questions,
           Done<Description> done);
  static Question info();
  [[nodiscard]] Question write_to(Slot slot) const;
  NodeReport& add(const Visit& visit, NodeReport::Role role);
  void finish();

  // inventory_cluster.cpp
  void ask_seeds();
  void on_seeds(const Visits& seeds);
  void ask_members(const Description& chosen, const Visits& seeds);
  static Question slot_map(const Endpoint& node);
  static Question idle_members(const Endpoint& node);
  static Question node_timeout();

  // inventory_sentinel.cpp
  void ask_sentinels();
  void on_sentinels(const Visits& sentinels);
  static bool is_isolated(const Description& sentinel, const Visits& listed);
  void add_unlisted(const Description& witness, const Visits& listed);
  [[nodiscard]] Questions questions_for_sentinel(const Endpoint& sentinel) const;
  static std::vector<Peer> peers_in(Reply reply, const Endpoint& announcer);

  const std::shared_ptr<Inventory> previous_;
  Loop& loop_;
  const Config& config_;
  ConnectOptions options_;
  const ConnectOptions sentinel_options_;
  const std::string prefix_;
  const Time first_deadline_ = loop_.now() + options_.timeout / 2;
  const Time deadline_ = loop_.now() + options_.timeout - options_.timeout / 10;
  Done<NodeReports> done_;
  NodeReports reports_;
  std::deque<Connection> connections_;
  std::optional<FanOut<Description>> listed_;
  std::optional<FanOut<Description>> named_;
};

}  // namespace latchkey::detail::redis
