#include "support/redis_cluster.hpp"

#include <set>
#include <stdexcept>

#include "support/replica_set.hpp"

namespace support {
namespace {

constexpr std::size_t kSlots = 16384;

std::string node_id(const RedisServer& node) {
  return node.call({"CLUSTER", "MYID"}).text;
}

bool is_primary(const RedisServer& node) {
  return node.info("role") == "master";
}

/// Waits until `node` lists the node `id` with the given flag.
void wait_until_known(const RedisServer& node, const std::string& id, const std::string& flag) {
  wait_until("the cluster's nodes to meet", [&] {
    const std::string table = '\n' + node.call({"CLUSTER", "NODES"}).text;
    const auto start = table.find('\n' + id);
    return start != std::string::npos && table.find(flag, start) < table.find('\n', start + 1);
  });
}

}  // namespace

RedisCluster::RedisCluster(const ClusterOptions& options) {
  RedisOptions redis = options.redis;
  redis.config =
      "cluster-enabled yes\ncluster-node-timeout 2000\ncluster-replica-validity-factor 0\n"
      "cluster-allow-replica-migration no\nrepl-ping-replica-period 1\n" +
      redis.config;
  const std::size_t size = options.primaries * (options.replicas ? 2 : 1);
  while (nodes_.size() < size) {
    // Redis 6.2 always puts the cluster bus 10,000 above the port.
    Port port;
    if (auto bus = Port::try_reserve(port.number() + 10000)) {
      bus_ports_.push_back(std::move(*bus));
      nodes_.emplace_back(redis, std::move(port));
      nodes_.back().call({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(nodes_.size())});
    }
  }

  for (std::size_t i = 0; i < options.primaries; ++i) {
    Command add{"CLUSTER", "ADDSLOTS"};
    const std::size_t end = kSlots * (i + 1) / options.primaries;
    for (auto slot = kSlots * i / options.primaries; slot < end; ++slot) {
      add.push_back(std::to_string(slot));
    }
    nodes_[i].connect().call(add);
  }
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      nodes_[i].call({"CLUSTER", "MEET", "127.0.0.1", std::to_string(nodes_[j].port())});
    }
  }
  for (std::size_t i = options.primaries; i < size; ++i) {
    const std::string primary = node_id(nodes_[i - options.primaries]);
    wait_until_known(nodes_[i], primary, "master");
    nodes_[i].call({"CLUSTER", "REPLICATE", primary});
  }
  for (std::size_t i = 0; i < size; ++i) {
    const bool replica = i >= options.primaries;
    if (replica) wait_for_sync(nodes_[i - options.primaries], nodes_[i]);
    const std::string id = node_id(nodes_[i]);
    for (const auto& node : nodes_) wait_until_known(node, id, replica ? "slave" : "master");
  }
  wait_until_ok();
}

std::string RedisCluster::addresses() const {
  std::string list;
  for (const auto& node : nodes_) list.append(list.empty() ? "" : ",").append(node.address());
  return list;
}

int RedisCluster::slot_of(const std::string& key) const {
  for (const auto& node : nodes_) {
    const Reply slot = node.try_call({"CLUSTER", "KEYSLOT", key});
    if (!slot.is_error()) return static_cast<int>(slot.integer);
  }
  throw std::runtime_error("no node of the cluster is running");
}

RedisServer* RedisCluster::agreed_owner(int slot) {
  std::set<std::int64_t> ports;
  for (const auto& node : nodes_) {
    // Redis 7.0 gives the TLS port only to TLS clients, so the nodes are matched by their bus
    // ports.
    const Reply table = node.try_call({"CLUSTER", "NODES"});
    const Reply ranges = node.try_call({"CLUSTER", "SLOTS"});
    for (const Reply& range : ranges.elements) {
      if (slot < range[0].integer || slot > range[1].integer) continue;
      const auto line = ('\n' + table.text).find('\n' + range[2][2].text);
      if (line == std::string::npos) return nullptr;
      ports.insert(std::stoi(table.text.substr(table.text.find('@', line) + 1)));
    }
  }
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    if (ports == std::set<std::int64_t>{bus_ports_[i].number()}) return &nodes_[i];
  }
  return nullptr;
}

RedisServer& RedisCluster::owner_of_slot(int slot) {
  RedisServer* owner = nullptr;
  wait_until("the nodes to agree", [&] { return (owner = agreed_owner(slot)) != nullptr; });
  return *owner;
}

RedisServer& RedisCluster::other_primary(const RedisServer& node) {
  for (auto& other : nodes_) {
    if (&other != &node && is_primary(other)) return other;
  }
  throw std::runtime_error("the cluster has no other running primary");
}

RedisServer& RedisCluster::replica_of(const RedisServer& primary) {
  RedisServer* replica = nullptr;
  wait_until("a replica", [&] {
    for (auto& node : nodes_) {
      if (node.info("master_port") == std::to_string(primary.port())) replica = &node;
    }
    return replica != nullptr;
  });
  wait_for_sync(primary, *replica);
  return *replica;
}

Migration RedisCluster::begin_migration(int slot, const RedisServer& target) {
  const RedisServer& source = owner_of_slot(slot);
  target.call({"CLUSTER", "SETSLOT", std::to_string(slot), "IMPORTING", node_id(source)});
  source.call({"CLUSTER", "SETSLOT", std::to_string(slot), "MIGRATING", node_id(target)});
  return {slot, source, target};
}

void RedisCluster::move_key(const Migration& migration, const std::string& key) {
  migration.source.call({"MIGRATE", "127.0.0.1", std::to_string(migration.target.port()), key, "0",
                         std::to_string(kPatience.count()), "REPLACE", "AUTH2", kAdmin, kAdmin});
}

void RedisCluster::finish_migration(const Migration& migration) {
  const std::string slot = std::to_string(migration.slot);
  wait_until("the slot to empty", [&] {
    const auto keys = migration.source.call({"CLUSTER", "GETKEYSINSLOT", slot, "1000"}).texts();
    for (const auto& key : keys) move_key(migration, key);
    return keys.empty();
  });
  const Command assign{"CLUSTER", "SETSLOT", slot, "NODE", node_id(migration.target)};
  migration.target.call(assign);
  migration.source.call(assign);
  for (const auto& node : nodes_) node.try_call(assign);  // replicas refuse, and learn by gossip
  wait_for_new_owner(migration.slot, migration.source);
}

RedisServer& RedisCluster::fail_over(const RedisServer& primary) {
  RedisServer& replica = replica_of(primary);
  // A primary ignores the request of a replica that it does not yet know as its own.
  const std::string id = node_id(replica);
  for (const auto& node : nodes_) {
    if (is_primary(node)) wait_until_known(node, id, "slave");
  }
  // Redis abandons a manual failover after five seconds, as when the voters voted too recently.
  wait_until("a failover", [&] {
    replica.try_call({"CLUSTER", "FAILOVER"});
    return eventually([&] { return is_primary(replica); }, std::chrono::seconds{6});
  });
  wait_until("the old primary to step down", [&] { return !is_primary(primary); });
  return replica;
}

RedisServer& RedisCluster::wait_for_new_owner(int slot, const RedisServer& old) {
  RedisServer* owner = nullptr;
  wait_until("the slot to change hands", [&] {
    owner = agreed_owner(slot);
    return owner != nullptr && owner != &old;
  });
  wait_until_ok();
  return *owner;
}

void RedisCluster::wait_until_ok() const {
  for (const auto& node : nodes_) {
    wait_until("the cluster to be usable", [&] {
      const Reply state = node.try_call({"CLUSTER", "INFO"});
      return state.contains("cluster_state:ok") || state.contains("no answer");
    });
  }
}

}  // namespace support
