#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <vector>

#include <latchkey/detail/lock/backend.hpp>
#include "loop/skipping_clock.hpp"
#include "store/admin.hpp"

#include "testing/holds.hpp"

namespace latchkey::detail::memory {

/// Every lock's holders and queue. The members are those of Backend, but answer at once. Not
/// thread-safe.
class LockTable {
 public:
  /// `wake` is called for a waiter whose turn has come.
  LockTable(const SkippingClock& clock, std::function<void(const Claim&)> wake)
      : clock_{clock}, wake_{std::move(wake)} {}

  Answer acquire(const ClaimPtr& claim, bool wait);
  bool renew(const Claim& claim, const Renewal& renewal);
  bool release(const Claim& claim);
  Answer downgrade(const Claim& claim);
  bool replace_holder(const std::string& key, std::string_view token,
                      const LockInfo::Holder& placeholder);

  LockInfo inspect(const std::string& key);
  std::vector<ClaimPtr> holders(const std::string& key);
  /// The exclusive holder, or null.
  ClaimPtr writer(const std::string& key);
  /// One step, from the key `from`, which it advances.
  [[nodiscard]] Scan::Step scan(const KeyFilter& filter, std::string& from) const;

  /// When a hold next expires on a key that has waiters.
  [[nodiscard]] Time next_awaited_expiry() const;
  /// Removes the expired holds of such keys, and wakes whoever is next.
  void expire_awaited();

 private:
  struct Waiter {
    ClaimPtr claim;
    Time since{};
  };
  struct Entry {
    Holds holds;
    std::list<Waiter> queue;
    // While there are holds:
    Sharing sharing = Sharing::exclusive;
    int permits = 0;  // The count of whoever entered last.
    std::int64_t fence = 0;
    Time since{};
    bool renewed = false;

    /// Whether it may hold beside the holders and everyone before it in the queue.
    [[nodiscard]] bool admits(const Claim& claim) const;
  };

  /// Calls `change` on the key's entry, less its expired holds, and then wakes whoever is next.
  template <class Change>
  auto with(const std::string& key, const Change& change);
  Answer grant(Entry& entry, const ClaimPtr& claim);
  Answer busy(Entry& entry, const ClaimPtr& claim, bool wait) const;

  const SkippingClock& clock_;
  std::function<void(const Claim&)> wake_;
  std::map<std::string, Entry> entries_;
  std::int64_t last_fence_ = 0;
};

}  // namespace latchkey::detail::memory
