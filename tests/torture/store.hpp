#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "support/fault_proxy.hpp"
#include "support/sentinel_set.hpp"
#include "torture/stage.hpp"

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

/// One Redis, which is flushed and restarts empty. With `restart_grace` it only restarts.
std::unique_ptr<Store> volatile_redis(const Workload& workload);
/// One Redis that restarts from its append-only file.
std::unique_ptr<Store> durable_redis(const Workload& workload);
std::unique_ptr<Store> sentinel(const Workload& workload);
/// Three primaries with a replica each.
std::unique_ptr<Store> cluster(const Workload& workload);
/// Five servers that restart empty.
std::unique_ptr<Store> redlock(const Workload& workload);
/// Three nodes.
std::unique_ptr<Store> etcd(const Workload& workload);

/// A primary and a replica that change places when told to, and never because the machine is slow.
class SentinelStore final : public Store {
 public:
  SentinelStore();

  Routes routes() const override;
  Faults faults() override;
  std::vector<Key> keys(Millis ttl) override;

  /// Stops the replica from following, unnoticed by the primary's clients.
  void stall_replication();
  /// Promotes the replica. The old primary goes on as one.
  void promote() { set_.fail_over(); }

 private:
  void fail_over(Stage& stage, bool crash);

  support::SentinelSet set_{{.sentinels = 1}};
};

}  // namespace torture
