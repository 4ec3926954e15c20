#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "support/sentinel_set.hpp"
#include "torture/redis_faults.hpp"
#include "torture/store.hpp"

namespace torture {

/// A primary and a replica that change places when told to, and never because the machine is slow.
/// The last sentinel carries out every failover. If there are others, the faults make them miss it.
class SentinelStore final : public Store {
 public:
  explicit SentinelStore(std::size_t sentinels);

  Routes routes() const override;
  Faults faults() override;
  std::vector<Key> keys(Millis ttl) override;

 private:
  support::RedisServer& primary() { return set_.primary(); }
  support::RedisServer& other_node(const support::RedisServer& node);
  /// Promotes the replica, and returns when a sentinel names it. The old primary goes on as one.
  support::RedisServer& promote() { return set_.fail_over_by(sentinels_.size() - 1); }

  void fail_over(FaultContext& context, OldPrimary fate);
  void fail_over_to_clock_ahead(FaultContext& context);
  void fail_over_behind_stale_sentinels(FaultContext& context, OldPrimary fate);
  void fail_over_behind_frozen_sentinel(FaultContext& context);
  void cut_off_with_holder(FaultContext& context);
  /// Promotes the lagging replica under long leases, and makes the old primary its replica.
  /// `before` may isolate sentinels, and `after` runs when the grace is over. Either may be empty.
  void replace_primary(FaultContext& context, OldPrimary fate, const std::function<void()>& before,
                       const std::function<void()>& after);

  support::SentinelSet set_;
  /// One worker's way to each sentinel.
  std::deque<support::FaultProxy> proxies_;
  /// Their addresses.
  std::vector<std::string> sentinels_;
  /// Of both nodes, between faults.
  Millis clocks_ahead_{};
};

}  // namespace torture
