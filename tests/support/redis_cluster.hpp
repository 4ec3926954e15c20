#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "support/redis_server.hpp"

namespace support {

struct ClusterOptions {
  std::size_t primaries = 3;
  /// Give each primary one replica.
  bool replicas = false;
  RedisOptions redis = {};
};

/// A slot on its way from one primary to another.
struct Migration {
  int slot;
  const RedisServer& source;
  const RedisServer& target;
};

/// A Redis Cluster with evenly divided slots and a node timeout of two seconds. Redis takes at
/// least two seconds to declare a new cluster usable, so share one between tests where you can.
///
/// The members ask every node: dead ones are passed over, but none may be frozen.
class RedisCluster {
 public:
  explicit RedisCluster(const ClusterOptions& options = {});

  /// The URL of the first node.
  std::string url() const { return nodes_.front().url(); }
  /// The addresses of all nodes, separated by commas.
  std::string addresses() const;
  /// The first primaries, then the first replica of each.
  std::deque<RedisServer>& nodes() { return nodes_; }
  RedisServer& node(std::size_t index) { return nodes_.at(index); }

  int slot_of(const std::string& key) const;
  /// The primary that serves the slot. Waits until the nodes agree.
  RedisServer& owner_of_slot(int slot);
  RedisServer& owner(const std::string& key) { return owner_of_slot(slot_of(key)); }
  /// A running primary other than `node`.
  RedisServer& other_primary(const RedisServer& node);
  /// Waits until `primary`, which must be running, has a replica in step, and returns it.
  RedisServer& replica_of(const RedisServer& primary);

  /// Marks the slot as migrating and importing. Moves no key.
  Migration begin_migration(int slot, const RedisServer& target);
  /// Moves one key of a migrating slot, if it exists.
  static void move_key(const Migration& migration, const std::string& key);
  /// Moves the remaining keys and gives the slot to the target.
  void finish_migration(const Migration& migration);
  void move_slot(int slot, const RedisServer& target) {
    finish_migration(begin_migration(slot, target));
  }

  /// Makes a running primary and its replica change places in good order. Returns the new primary.
  RedisServer& fail_over(const RedisServer& primary);
  /// Waits until the nodes agree that the slot has left `old`, as they do after it is killed.
  RedisServer& wait_for_new_owner(int slot, const RedisServer& old);
  /// Waits until every running node reports the cluster as usable.
  void wait_until_ok() const;

 private:
  RedisServer* agreed_owner(int slot);

  std::vector<Port> bus_ports_;
  std::deque<RedisServer> nodes_;
};

}  // namespace support
