#include <algorithm>

#include "support/redis_cluster.hpp"
#include "torture/store.hpp"

namespace torture {
namespace {

using Servers = std::deque<support::RedisServer>;

constexpr Millis kQueueLife{5000};

std::vector<Key> keys_of(const Servers& servers, Millis ttl) {
  std::vector<Key> found;
  for (const support::RedisServer& server : servers) {
    if (server.info("role") != "master") continue;
    for (const std::string& name : server.keys()) {
      if (name.ends_with("}:fence")) continue;
      const std::int64_t left = server.call({"PTTL", name}).integer;
      if (left == -2) continue;
      const bool queue = name.find("}:queue:") != std::string::npos;
      found.push_back(
          {name, left < 0 ? std::nullopt : std::optional{Millis{left}}, queue ? kQueueLife : ttl});
    }
  }
  return found;
}

/// Faults that need no proxy, which clients that discover their servers would go around.
Faults server_faults(Servers& servers) {
  return {on_holder("freeze a server",
                    [&servers](Stage& stage, std::size_t) {
                      support::RedisServer& server = servers[stage.dice.below(servers.size())];
                      server.freeze();
                      stage.linger();
                      server.thaw();
                    }),
          on_holder("drop clients and scripts", [&servers](Stage&, std::size_t) {
            for (const support::RedisServer& server : servers) {
              server.call({"SCRIPT", "FLUSH"});
              for (const char* type : {"normal", "pubsub"}) {
                server.call({"CLIENT", "KILL", "TYPE", type});
              }
            }
          })};
}

/// Independent servers, each behind a proxy: one Redis, or the nodes of a Redlock.
class Standalone final : public Store {
 public:
  Standalone(std::size_t count, bool durable, bool flushed) : durable_{durable}, flushed_{flushed} {
    // Without fsync the file still outlives the process: Redis writes it before it replies.
    const support::RedisOptions options{.config = durable ? "appendonly yes\nappendfsync no" : ""};
    while (servers_.size() < count) proxies_.emplace_back(servers_.emplace_back(options).port());
  }

  Routes routes() const override {
    Routes routes;
    for (std::size_t worker = 0; worker < kWorkers; ++worker) {
      for (std::size_t i = 0; i < servers_.size(); ++i) {
        routes.at(worker).push_back(worker == kProxied ? proxies_[i].url() : servers_[i].url());
      }
    }
    return routes;
  }

  Faults faults() override {
    Faults faults = network_faults(proxies_);
    for (Fault& fault : server_faults(servers_)) faults.push_back(std::move(fault));
    faults.push_back(on_holder(
        "restart", [this](Stage& stage, std::size_t) { restart(stage, servers_.size(), false); }));
    faults.push_back(on_holder("kill, and restart later", [this](Stage& stage, std::size_t) {
      restart(stage, 1 + stage.dice.below(servers_.size() / 2 + 1), true);
    }));
    if (flushed_) {
      faults.push_back(on_holder("flush", [this](Stage& stage, std::size_t) {
        stage.forget(false, [&] { servers_.front().call({"FLUSHALL"}); });
        stage.linger();
      }));
    }
    return faults;
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(servers_, ttl); }

 private:
  void restart(Stage& stage, std::size_t count, bool later) {
    const std::size_t first = stage.dice.below(servers_.size());
    stage.forget(durable_ || stage.workload.restart_grace, [&] {
      for (std::size_t i = 0; i < count; ++i) servers_[(first + i) % servers_.size()].kill();
      if (later) stage.linger();
      for (std::size_t i = 0; i < count; ++i) servers_[(first + i) % servers_.size()].restart();
    });
    if (!later) stage.linger();
  }

  bool durable_;
  bool flushed_;
  Servers servers_;
  std::deque<support::FaultProxy> proxies_;
};

class Cluster final : public Store {
 public:
  Routes routes() const override {
    Routes routes;
    routes.fill({"redis://" + cluster_.addresses()});
    return routes;
  }

  Faults faults() override {
    Faults faults = server_faults(cluster_.nodes());
    faults.push_back(
        on_holder("move a slot", [this](Stage& stage, std::size_t name) { move(stage, name); }));
    faults.push_back({"move a busy slot", [this](Stage& stage) {
                        // The first name has readers too, and the last has the permits.
                        move(stage, stage.dice.one_in(2) ? 0 : stage.workload.names() - 1);
                      }});
    faults.push_back(on_holder("fail over in good order", [this](Stage&, std::size_t name) {
      const std::string key = lock_name(name);
      const support::RedisServer& old = cluster_.owner(key);
      cluster_.fail_over(old);
      cluster_.wait_for_new_owner(cluster_.slot_of(key), old);
    }));
    return faults;
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(cluster_.nodes(), ttl); }

 private:
  /// For a while, the lock is on one node and its side keys are on the other.
  void move(Stage& stage, std::size_t name) {
    const std::string key = lock_name(name);
    const support::Migration migration = cluster_.begin_migration(
        cluster_.slot_of(key), cluster_.other_primary(cluster_.owner(key)));
    if (!stage.dice.one_in(3)) support::RedisCluster::move_key(migration, key);
    stage.linger();
    cluster_.finish_migration(migration);
  }

  // A failover that a slow machine set off would lose data unrecorded.
  support::RedisCluster cluster_{
      {.replicas = true, .redis = {.config = "cluster-replica-no-failover yes"}}};
};

}  // namespace

SentinelStore::SentinelStore() {
  for (const char* setting : {"down-after-milliseconds", "failover-timeout"}) {
    set_.sentinel(0).call({"SENTINEL", "SET", support::SentinelSet::kService, setting, "600000"});
  }
}

Routes SentinelStore::routes() const {
  Routes routes;
  routes.fill({set_.url()});
  return routes;
}

Faults SentinelStore::faults() {
  Faults faults = server_faults(set_.nodes());
  faults.push_back({"fail over", [this](Stage& stage) { fail_over(stage, false); }});
  faults.push_back({"kill the primary", [this](Stage& stage) { fail_over(stage, true); }});
  return faults;
}

std::vector<Key> SentinelStore::keys(Millis ttl) {
  return keys_of(set_.nodes(), ttl);
}

void SentinelStore::stall_replication() {
  const support::RedisServer& primary = set_.primary();
  primary.call({"ACL", "SETUSER", "default", "-psync", "-sync"});
  primary.call({"CLIENT", "KILL", "TYPE", "replica"});
}

void SentinelStore::fail_over(Stage& stage, bool crash) {
  support::RedisServer& old = set_.primary();
  const bool covered = stage.workload.replicas > 0;
  // With `replicas` nothing is granted once the replica lags, so the holder has to come first.
  if (covered) stage.crew.park(stage.victim);
  stage.forget(covered, [&] {
    stall_replication();
    if (!covered) stage.crew.park(stage.victim);
    if (crash) old.kill();
    promote();
    stage.linger();
    if (crash) old.restart();
    // The sentinel would do the same, but only seconds later.
    old.call({"ACL", "SETUSER", "default", "+@all"});
    old.call({"REPLICAOF", "127.0.0.1", std::to_string(set_.primary().port())});
  });
  stage.crew.unpark(stage.victim);
  set_.wait_until_settled();
}

std::unique_ptr<Store> volatile_redis(const Workload& workload) {
  return std::make_unique<Standalone>(1, false, !workload.restart_grace);
}

std::unique_ptr<Store> durable_redis(const Workload& /*workload*/) {
  return std::make_unique<Standalone>(1, true, false);
}

std::unique_ptr<Store> redlock(const Workload& /*workload*/) {
  return std::make_unique<Standalone>(5, false, false);
}

std::unique_ptr<Store> sentinel(const Workload& /*workload*/) {
  return std::make_unique<SentinelStore>();
}

std::unique_ptr<Store> cluster(const Workload& /*workload*/) {
  return std::make_unique<Cluster>();
}

}  // namespace torture
