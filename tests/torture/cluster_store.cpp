#include <algorithm>
#include <numeric>
#include <set>
#include <thread>

#include "support/redis_cluster.hpp"
#include "support/replica_set.hpp"
#include "torture/redis_faults.hpp"
#include "torture/store.hpp"

namespace torture {
namespace {

/// A node that imports a slot before it has heard of the last move's epoch may not raise its own.
/// The slot then ends up with no owner.
void wait_for_one_epoch(support::RedisCluster& cluster) {
  support::wait_until("the nodes to agree on the epoch", [&] {
    std::set<long long> epochs;
    for (const support::RedisServer& node : cluster.nodes()) {
      const std::string info = node.call({"CLUSTER", "INFO"}).text;
      epochs.insert(std::stoll(info.substr(info.find(':', info.find("current_epoch")) + 1)));
    }
    return epochs.size() == 1;
  });
}

/// For a while, the lock is on one node and its side keys are on the other.
void move_slot(FaultContext& context, support::RedisCluster& cluster, std::size_t name) {
  const std::string key = lock_name(name);
  wait_for_one_epoch(cluster);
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
    faults.push_back({"fail over in good order", [this](FaultContext& context) {
                        const Shard shard = busy_shard(context);
                        const auto harm = [&] {
                          cluster_.fail_over(shard.primary);
                          cluster_.wait_for_new_owner(shard.slot, shard.primary);
                          context.workers.wait_for_rivals();
                        };
                        context.must_survive(nullptr, harm, shard.names);
                      }});
    for (const auto& [name, fate] : kFailovers) {
      faults.push_back(
          {name, [this, fate = fate](FaultContext& context) { fail_over(context, fate); }});
    }
    faults.push_back({"freeze or kill a replica", [this](FaultContext& context) {
                        const Shard shard = busy_shard(context);
                        harm_replica(context, shard.replica, shard.names);
                        wait_until_settled(shard.primary, shard.replica);
                      }});
    faults.push_back(
        {"reuse an address", [this](FaultContext& context) { reuse_address(context); }});
    return faults;
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(cluster_.nodes(), ttl); }

 private:
  /// The primary that has the permits, and its replica.
  struct Shard {
    support::RedisServer& primary;
    support::RedisServer& replica;
    int slot;
    /// Four of its counters. If it has fewer, others make up the number.
    std::vector<std::size_t> names;
  };

  Shard busy_shard(const FaultContext& context) {
    const int slot = cluster_.slot_of(lock_name(context.workload.counters));
    support::RedisServer& primary = cluster_.owner_of_slot(slot);
    std::vector<std::size_t> names(context.workload.counters);
    std::iota(names.begin(), names.end(), std::size_t{0});
    support::RedisConnection admin = primary.connect();
    std::stable_partition(names.begin(), names.end(), [&](std::size_t name) {
      return !admin.try_call({"EXISTS", lock_name(name)}).is_error();
    });
    names.resize(4);
    return {primary, cluster_.replica_of(primary), slot, names};
  }

  /// The other nodes would take seconds to agree that the primary is dead.
  static void promote_replica(const Shard& shard) {
    support::wait_until("a failover", [&] {
      shard.replica.try_call({"CLUSTER", "FAILOVER", "TAKEOVER"});
      return shard.replica.info("role") == "master";
    });
  }

  void wait_until_settled(const support::RedisServer& primary,
                          const support::RedisServer& replica) {
    support::wait_for_sync(primary, replica);
    cluster_.wait_until_ok();
  }

  /// To a replica that lags. An old primary that runs steps down when the news reaches it.
  void fail_over(FaultContext& context, OldPrimary fate) {
    const Shard shard = busy_shard(context);
    const auto harm = [&] {
      strike(shard.primary, fate);
      if (fate != OldPrimary::lives) context.let_fault_last();
      promote_replica(shard);
      outlast_grace(context);
      revive(shard.primary, fate);
      resume_replication(shard.primary);
      cluster_.wait_for_new_owner(shard.slot, shard.primary);
      context.workers.wait_for_rivals();
    };
    context.must_survive([&] { stall_replication(shard.primary); }, harm, shard.names);
    wait_until_settled(shard.replica, shard.primary);
  }

  void reuse_address(FaultContext& context) {
    const Shard shard = busy_shard(context);
    const bool primary_dies = context.random.one_in(2);
    support::RedisServer& dead = primary_dies ? shard.primary : shard.replica;
    const support::RedisServer& survivor = primary_dies ? shard.replica : shard.primary;
    dead.kill();
    {
      const UnrelatedCluster unrelated{dead};
      if (primary_dies) {
        promote_replica(shard);
        cluster_.wait_for_new_owner(shard.slot, shard.primary);
      }
      // Each lost connection makes a client ask for the slot map, perhaps of another node.
      for (std::size_t i = 0; i < 2 * cluster_.nodes().size(); ++i) {
        drop_clients(survivor);
        std::this_thread::sleep_for(Millis{60});
      }
      // A new process has only the URL, in which one address is now wrong.
      context.workers.replace(context.victim);
      context.contend();
    }
    dead.restart();
    wait_until_settled(survivor, dead);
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
    const LongLease lease{
        .worker = context.victim, .ttl = Millis{1000}, .kind = Kind::reader, .fixed = true};
    const int slot = cluster_.slot_of(lock_name(0));
    if (&cluster_.owner_of_slot(slot) != &cluster_.node(source)) {
      wait_for_one_epoch(cluster_);
      cluster_.move_slot(slot, cluster_.node(source));
    }
    wait_for_one_epoch(cluster_);
    context.workers.hold({lease});
    const Time lease_end = now() + lease.ttl;
    cluster_.move_slot(slot, cluster_.node(target));
    sleep_until(lease_end);
    context.workers.release_long_leases();
  }

  support::RedisCluster cluster_{{.redis = {.own_clock = true}}};
};

}  // namespace

std::unique_ptr<Store> cluster() {
  return std::make_unique<Cluster>();
}

std::unique_ptr<Store> cluster_with_different_clocks() {
  return std::make_unique<ClusterWithDifferentClocks>();
}

}  // namespace torture
