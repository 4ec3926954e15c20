#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "etcd/claim_state.hpp"

namespace latchkey::detail::etcd {

/// This client's claims that wait behind an older key. It keeps their leases alive, and wakes the
/// oldest one for a lock when the key ahead of it goes. All waiters for a lock share one watch.
class WaitQueue {
 public:
  WaitQueue(Loop& loop, Listener& listener, Gateway& gateway, LeasePool& leases)
      : loop_{loop}, listener_{listener}, gateway_{gateway}, leases_{leases} {}

  /// Notes that at revision `seen` the claim stood right behind `predecessor`. Gives how soon to
  /// read again unprompted, since a watch can be missing, or miss a deletion.
  Duration wait(const ClaimPtr& claim, std::string predecessor, Revision seen);
  [[nodiscard]] bool has_waiters(const std::string& name) const { return locks_.contains(name); }
  /// The claim holds the lock, or no longer wants it. Call it before its `created` changes.
  void leave(const ClaimPtr& claim);
  /// Has every waiter read again, as they must when the client has moved to another cluster.
  void wake_all();

 private:
  struct Waiter;
  using Index = std::multimap<std::string, Waiter*>;

  struct Waiter {
    Waiter(WaitQueue& queue, ClaimPtr waiting)
        : claim{std::move(waiting)}, keep_alive_timer{queue.loop_, [this, &queue] {
                                                        queue.keep_alive(*this);
                                                      }} {}

    ClaimPtr claim;
    std::array<Index::iterator, 2> in_index;  // Under its own key, and its predecessor's.
    Revision seen = 0;
    bool should_reread = false;  // Its predecessor may have gone.
    int keep_alives_in_flight = 0;
    Timer keep_alive_timer;
  };

  /// The create revision gives the order. Those of two clusters can be equal.
  using Position = std::pair<Revision, std::string_view>;
  static Position position_of(const ClaimPtr& claim) {
    return {state_of(claim).created, claim->token};
  }

  /// The waiters for one lock, and their watch.
  struct LockWaiters {
    std::map<Position, Waiter> waiters;
    Index index;  ///< The waiters that a key's deletion matters to.
    Gateway::WatchId watch = 0;
    Time watch_again_at{};
    /// The watch will report every deletion after this revision; 0: it is not running.
    Revision watched_from = 0;
  };

  Waiter* find(const ClaimPtr& claim);
  void open_watch(const std::string& name, LockWaiters& lock);
  void on_message(const std::string& name, const Reply* message);
  void wake_oldest(const std::string& name);
  void plan_keep_alive(Waiter& waiter);
  void keep_alive(Waiter& waiter);

  Loop& loop_;
  Listener& listener_;
  Gateway& gateway_;
  LeasePool& leases_;
  std::map<std::string, LockWaiters> locks_;
  std::size_t watches_ = 0;
};

}  // namespace latchkey::detail::etcd
