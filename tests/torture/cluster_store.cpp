#include <thread>

#include "support/redis_cluster.hpp"
#include "support/replica_set.hpp"
#include "torture/redis_faults.hpp"
#include "torture/store.hpp"

namespace torture {
namespace {

/// For a while, the lock is on one node and its side keys are on the other.
void move_slot(FaultContext& context, support::RedisCluster& cluster, std::size_t name) {
  const std::string key = lock_name(name);
  const support::Migration migration =
      cluster.begin_migration(cluster.slot_of(key), cluster.other_primary(cluster.owner(key)));
  if (!context.random.one_in(3)) support::RedisCluster::move_key(migration, key);
  context.let_fault_last();
  cluster.finish_migration(migration);
}

Faults slot_faults(support::RedisCluster& cluster) {
  return {
      on_holder("move a slot", [&cluster](FaultContext& context,
                                          std::size_t name) { move_slot(context, cluster, name); }),
      {"move a busy slot", [&cluster](FaultContext& context) {
         // The first name has readers too, and the last has the permits.
         move_slot(context, cluster, context.random.one_in(2) ? 0 : context.workload.names() - 1);
       }}};
}

/// A Cluster of one node, which serves every slot at the address of a dead node of another.
class UnrelatedCluster {
 public:
  explicit UnrelatedCluster(const support::RedisServer& dead)
      : node_{{.args = {"--cluster-enabled", "yes", "--port", std::to_string(dead.port())}}} {
    support::Command add{"CLUSTER", "ADDSLOTS"};
    for (int slot = 0; slot < 16384; ++slot) add.push_back(std::to_string(slot));
    node_.call(add);
    support::wait_until("the unrelated Cluster to be usable", [&] {
      return node_.call({"CLUSTER", "INFO"}).contains("cluster_state:ok");
    });
  }

 private:
  support::RedisServer node_;
};

class Cluster final : public Store {
 public:
  Routes routes() const override { return same_route("redis://" + cluster_.addresses()); }

  Faults faults() override {
    Faults faults = server_faults(cluster_.nodes());
    for (Fault& fault : slot_faults(cluster_)) faults.push_back(std::move(fault));
    faults.push_back(on_holder("fail over in good order", [this](FaultContext&, std::size_t name) {
      const std::string key = lock_name(name);
      const support::RedisServer& old = cluster_.owner(key);
      cluster_.fail_over(old);
      cluster_.wait_for_new_owner(cluster_.slot_of(key), old);
    }));
    faults.push_back(
        {"crash a primary", [this](FaultContext& context) { crash_primary(context); }});
    faults.push_back(
        {"reuse an address", [this](FaultContext& context) { reuse_address(context); }});
    return faults;
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(cluster_.nodes(), ttl); }

 private:
  /// The primary of the busiest name, and its replica.
  struct Shard {
    support::RedisServer& primary;
    support::RedisServer& replica;
  };

  Shard busy_shard() {
    support::RedisServer& primary = cluster_.owner(lock_name(0));
    return {primary, cluster_.replica_of(primary)};
  }

  /// The other nodes would take seconds to agree that the primary is dead.
  void promote_replica(const Shard& shard) {
    support::wait_until("a failover", [&] {
      shard.replica.try_call({"CLUSTER", "FAILOVER", "TAKEOVER"});
      return shard.replica.info("role") == "master";
    });
    cluster_.wait_for_new_owner(cluster_.slot_of(lock_name(0)), shard.primary);
  }

  void restart_as_replica(support::RedisServer& node, const support::RedisServer& primary) {
    node.restart();
    support::wait_for_sync(primary, node);
    cluster_.wait_until_ok();
  }

  void crash_primary(FaultContext& context) {
    const Shard shard = busy_shard();
    stall_replication(shard.primary);
    // An ordinary lease, but on this shard.
    context.workers.park(context.victim, {.ttl = context.workload.ttl, .watchdog = true});
    context.may_lose_locks(false, [&] { shard.primary.kill(); });
    promote_replica(shard);
    context.let_fault_last();
    context.workers.unpark(context.victim);
    restart_as_replica(shard.primary, shard.replica);
  }

  void reuse_address(FaultContext& context) {
    const Shard shard = busy_shard();
    const bool primary_dies = context.random.one_in(2);
    support::RedisServer& dead = primary_dies ? shard.primary : shard.replica;
    const support::RedisServer& survivor = primary_dies ? shard.replica : shard.primary;
    context.may_lose_locks(!primary_dies, [&] { dead.kill(); });
    {
      const UnrelatedCluster unrelated{dead};
      if (primary_dies) promote_replica(shard);
      // Each lost connection makes a client ask for the slot map, perhaps of another node.
      for (std::size_t i = 0; i < 2 * cluster_.nodes().size(); ++i) {
        drop_clients(survivor);
        std::this_thread::sleep_for(Millis{60});
      }
      // A new process has only the URL, in which one address is now wrong.
      context.workers.replace(context.victim);
      context.contend();
    }
    restart_as_replica(dead, survivor);
  }

  // A failover that a slow machine set off would lose data unrecorded.
  support::RedisCluster cluster_{
      {.replicas = true, .redis = {.config = "cluster-replica-no-failover yes"}}};
};

/// It has no failover, after which a counter from a clock that is ahead could repeat a fence.
class ClusterWithDifferentClocks final : public Store {
 public:
  ClusterWithDifferentClocks() {
    cluster_.node(1).set_clock(Millis{400});
    cluster_.node(2).set_clock(Millis{800});
  }

  Routes routes() const override { return same_route("redis://" + cluster_.addresses()); }

  Faults faults() override {
    Faults faults = slot_faults(cluster_);
    faults.push_back({"move a reader to a clock ahead",
                      [this](FaultContext& context) { move_reader(context, 0, 2); }});
    faults.push_back({"move a reader to a clock behind",
                      [this](FaultContext& context) { move_reader(context, 2, 0); }});
    return faults;
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(cluster_.nodes(), ttl); }

 private:
  /// Nothing renews the reader's lease, so the move alone decides when writers get in.
  void move_reader(FaultContext& context, std::size_t source, std::size_t target) {
    constexpr LongLease lease{.ttl = Millis{1000}, .kind = Kind::reader};
    const int slot = cluster_.slot_of(lock_name(0));
    if (&cluster_.owner_of_slot(slot) != &cluster_.node(source)) {
      cluster_.move_slot(slot, cluster_.node(source));
    }
    context.workers.park(context.victim, lease);
    const Time lease_end = now() + lease.ttl;
    cluster_.move_slot(slot, cluster_.node(target));
    sleep_until(lease_end);
    end_long_lease(context, cluster_.nodes());
  }

  support::RedisCluster cluster_{{.redis = {.own_clock = true}}};
};

}  // namespace

std::unique_ptr<Store> cluster(const Workload& /*workload*/) {
  return std::make_unique<Cluster>();
}

std::unique_ptr<Store> cluster_with_different_clocks(const Workload& /*workload*/) {
  return std::make_unique<ClusterWithDifferentClocks>();
}

}  // namespace torture
