#pragma once

#include <memory>
#include <vector>

#include "torture/faults.hpp"

namespace torture {

/// Running servers, and what can go wrong with them.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  virtual Routes routes() const = 0;
  /// They refer to this store.
  virtual Faults faults() = 0;
  /// Every key that has to expire.
  virtual std::vector<Key> keys(Millis ttl) = 0;
};

/// One Redis, which is flushed, evicts, and restarts empty or from an old snapshot.
std::unique_ptr<Store> volatile_redis();
/// One Redis that restarts from its append-only file.
std::unique_ptr<Store> durable_redis();
/// One Redis that keeps its data.
std::unique_ptr<Store> redis_with_stepping_clock();
/// A host name that moves between two independent servers.
std::unique_ptr<Store> host_name();
/// A primary, a replica and one sentinel.
std::unique_ptr<Store> sentinel();
/// The same with three sentinels, of which some miss each failover.
std::unique_ptr<Store> stale_sentinels();
/// Three primaries with a replica each.
std::unique_ptr<Store> cluster();
/// Three primaries, whose clocks differ by more than a TTL.
std::unique_ptr<Store> cluster_with_different_clocks();
/// Five servers that restart empty or from an old snapshot.
std::unique_ptr<Store> redlock();
/// Three nodes.
std::unique_ptr<Store> etcd();
/// Three servers.
std::unique_ptr<Store> zookeeper();

}  // namespace torture
