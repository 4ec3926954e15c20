#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "etcd/stake.hpp"

namespace latchkey::detail::etcd {

/// This client's claims that wait behind an older key. It keeps their leases alive, and wakes the
/// oldest one for a lock when the key ahead of it goes. All waiters for a lock share one watch.
class Queue {
 public:
  Queue(Loop& loop, Listener& listener, Gateway& gateway, Leases& leases)
      : loop_{loop}, listener_{listener}, gateway_{gateway}, leases_{leases} {}

  /// Notes that at revision `seen` the claim stood right behind `ahead`. Gives how soon to read
  /// again unprompted, since a watch can be missing, or miss a deletion.
  Duration wait(const ClaimPtr& claim, std::string ahead, Revision seen);
  [[nodiscard]] bool crowded(const std::string& name) const { return lines_.contains(name); }
  /// The claim holds the lock, or no longer wants it. Before its `created` changes.
  void leave(Claim& claim);

 private:
  struct Waiter {
    Waiter(Queue& queue, ClaimPtr waiting)
        : claim{std::move(waiting)}, upkeep{queue.loop_, [this, &queue] { queue.keep(claim); }} {}

    ClaimPtr claim;
    std::string ahead;
    Revision seen = 0;
    bool outdated = false;  // `ahead` may have gone.
    Timer upkeep;
  };

  struct Line {
    std::map<Revision, Waiter> waiters;  // By create revision.
    Gateway::WatchId watch = 0;
    Time watch_again_at{};
    /// The watch will report every deletion after this revision; 0: it is not running.
    Revision horizon = 0;
  };

  Waiter* find(Claim& claim);
  void open_watch(const std::string& name, Line& line);
  void on_message(const std::string& name, const Reply* message);
  void wake_oldest(const std::string& name);
  void plan_upkeep(Waiter& waiter);
  void keep(const ClaimPtr& claim);

  Loop& loop_;
  Listener& listener_;
  Gateway& gateway_;
  Leases& leases_;
  std::map<std::string, Line> lines_;
  std::size_t watches_ = 0;
};

}  // namespace latchkey::detail::etcd
