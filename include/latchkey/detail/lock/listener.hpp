#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <latchkey/detail/lock/claim.hpp>
#include <latchkey/event.hpp>

namespace latchkey::detail {

/// Gives a held claim's new `Renewed::limit`.
using LimitOf = std::function<Time(const Claim&)>;

/// What a Backend may tell the machines without having been asked.
class Listener {
 public:
  /// It may be this waiter's turn. Only a hint.
  virtual void wake(std::string_view token) = 0;
  /// The key is being released, so its first local waiter should ask. False: there is none.
  virtual bool wake_first_waiter(const std::string& /*key*/) { return false; }
  /// Hints may have been missed, and places in queues lost: all waiters should ask again.
  virtual void wake_all_waiters() = 0;
  /// The store had dropped this waiter from its queue, so it may have dropped those behind it too.
  virtual void waiter_was_dropped(std::string_view token) = 0;
  /// A connection was lost or the primary changed, so held locks may be gone.
  virtual void check_leases() = 0;
  /// Every held lock is gone. `why` goes into the events.
  virtual void lose_leases(const std::string& why) = 0;
  /// Leases that the store has limited may last longer now.
  virtual void update_limits(const LimitOf& /*limit_of*/) {}
  virtual void report(Event event) = 0;
  /// Whether any call is under way, or any lock is held or awaited.
  [[nodiscard]] virtual bool in_use() const = 0;

 protected:
  ~Listener() = default;
};

}  // namespace latchkey::detail
