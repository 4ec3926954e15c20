#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "support/sentinel_set.hpp"
#include "torture/store.hpp"

namespace torture {

/// A primary and a replica that change places when told to, and never because the machine is slow.
/// The last sentinel carries out every failover. If there are others, the faults make them miss it.
class SentinelStore final : public Store {
 public:
  explicit SentinelStore(std::size_t sentinels, bool replicas_confirm = false);

  Routes routes() const override;
  Faults faults() override;
  std::vector<Key> keys(Millis ttl) override;

  support::RedisServer& primary() { return set_.primary(); }
  /// Promotes the replica, and returns when a sentinel names it. The old primary goes on as one.
  support::RedisServer& promote() { return set_.fail_over_by(sentinels_.size() - 1); }

 private:
  enum class OldPrimary { lives, is_killed };

  void fail_over(FaultContext& context, OldPrimary old_primary);
  void fail_over_to_clock_ahead(FaultContext& context);
  void fail_over_behind_stale_sentinels(FaultContext& context, OldPrimary old_primary);
  void fail_over_behind_frozen_sentinel(FaultContext& context);
  /// Promotes the lagging replica, runs `meanwhile`, and makes the old primary its replica.
  void replace_primary(FaultContext& context, support::RedisServer& old, OldPrimary old_primary,
                       const std::function<void()>& meanwhile);

  support::SentinelSet set_;
  bool replicas_confirm_;
  /// Their addresses.
  std::vector<std::string> sentinels_;
  /// Of both nodes, between faults.
  Millis clocks_ahead_{};
};

}  // namespace torture
