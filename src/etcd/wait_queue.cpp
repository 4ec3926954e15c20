#include "etcd/wait_queue.hpp"

namespace latchkey::detail::etcd {
namespace {

/// Each watch takes a connection. The waiters for further locks poll.
constexpr std::size_t max_watches = 64;
constexpr Millis reread_interval{1000};

}  // namespace

Duration WaitQueue::wait(const ClaimPtr& claim, std::string predecessor, Revision seen) {
  LockWaiters& lock = locks_[claim->key];
  const auto [place, joined] = lock.waiters.try_emplace(position_of(claim), *this, claim);
  Waiter& waiter = place->second;
  if (!joined) {
    for (const auto entry : waiter.in_index) lock.index.erase(entry);
  }
  waiter.in_index = {lock.index.emplace(state_of(claim).contender_key, &waiter),
                     lock.index.emplace(std::move(predecessor), &waiter)};
  waiter.seen = seen;
  waiter.should_reread = seen < lock.watched_from;
  if (joined) plan_keep_alive(waiter);
  // Only the waiter that got its answer first reads periodically. Replies can overtake each other,
  // so that may not be the oldest one, which must then read too.
  if (!joined && place != lock.waiters.begin()) lock.waiters.begin()->second.should_reread = true;

  open_watch(claim->key, lock);
  // Deferred, because a new waiter can be woken only after it has got this call's answer.
  loop_.defer([this, claim] { wake_oldest(claim->key); });
  return lock.watched_from != 0 ? reread_interval : probe_interval;
}

void WaitQueue::leave(const ClaimPtr& claim) {
  const Waiter* waiter = find(claim);
  if (waiter == nullptr) return;
  const auto place = locks_.find(claim->key);
  LockWaiters& lock = place->second;
  for (const auto entry : waiter->in_index) lock.index.erase(entry);
  lock.waiters.erase(position_of(claim));
  if (!lock.waiters.empty()) return wake_oldest(claim->key);
  if (lock.watch != 0) {
    gateway_.cancel(lock.watch);
    --watches_;
  }
  locks_.erase(place);
}

void WaitQueue::wake_all() {
  for (const auto& [name, lock] : locks_) {
    for (const auto& [position, waiter] : lock.waiters) listener_.wake(waiter.claim->token);
  }
}

WaitQueue::Waiter* WaitQueue::find(const ClaimPtr& claim) {
  const auto lock = locks_.find(claim->key);
  if (lock == locks_.end()) return nullptr;
  const auto found = lock->second.waiters.find(position_of(claim));
  return found == lock->second.waiters.end() ? nullptr : &found->second;
}

// The watch starts at the present revision, and one more read covers the time since `seen`. etcd
// serves a watch that starts in the past only every 100 ms, and not at all after a compaction.
void WaitQueue::open_watch(const std::string& name, LockWaiters& lock) {
  if (lock.watch != 0 || watches_ >= max_watches || loop_.now() < lock.watch_again_at) return;
  lock.watch_again_at = loop_.now() + probe_interval;
  lock.watch = gateway_.watch(requests::watch(name),
                              [this, name](const Reply* message) { on_message(name, message); });
  if (lock.watch != 0) ++watches_;
}

void WaitQueue::on_message(const std::string& name, const Reply* message) {
  LockWaiters& lock = locks_.at(name);
  if (message == nullptr) {
    const bool was_running = std::exchange(lock.watched_from, 0) != 0;
    lock.watch = 0;
    --watches_;
    if (was_running) lock.waiters.begin()->second.should_reread = true;
  } else if (message->watch_created) {
    lock.watched_from = message->revision;
    for (auto& [position, waiter] : lock.waiters)
      waiter.should_reread |= waiter.seen < lock.watched_from;
  } else {
    for (const Entry& deleted : message->entries) {
      if (!contends_for(name, deleted.key)) continue;
      lock.watched_from = std::max(lock.watched_from, deleted.modified);
      for (auto [entry, end] = lock.index.equal_range(deleted.key); entry != end; ++entry) {
        Waiter& waiter = *entry->second;
        if (entry != waiter.in_index.front()) {
          waiter.should_reread |= waiter.seen < deleted.modified;
        } else if (state_of(waiter.claim).created < deleted.modified) {
          listener_.wake(waiter.claim->token);
        }
      }
    }
  }
  wake_oldest(name);
}

// Only the oldest can be next, since the others wait at least for its key.
void WaitQueue::wake_oldest(const std::string& name) {
  const auto lock = locks_.find(name);
  if (lock == locks_.end()) return;
  Waiter& oldest = lock->second.waiters.begin()->second;
  if (std::exchange(oldest.should_reread, false)) listener_.wake(oldest.claim->token);
}

void WaitQueue::plan_keep_alive(Waiter& waiter) {
  const LeaseInfo& lease = state_of(waiter.claim).lease;
  const Time due = lease.until - Duration{std::chrono::seconds{lease.granted}} / 3 * 2;
  waiter.keep_alive_timer.set(std::max(due, loop_.now() + Millis{100}));
}

// A keep-alive that is silent for a third of the lease gets a second one beside it.
void WaitQueue::keep_alive(Waiter& waiter) {
  const ClaimPtr& claim = waiter.claim;
  const LeaseInfo& lease = state_of(claim).lease;
  const Duration third = Duration{std::chrono::seconds{lease.granted}} / 3;
  if (++waiter.keep_alives_in_flight < 2) waiter.keep_alive_timer.set(loop_.now() + third);
  const auto then = [this, claim, id = lease.id](const Result<LeaseInfo>& result) {
    Waiter* waiting = find(claim);
    LeaseInfo& current = state_of(claim).lease;
    if (waiting == nullptr || current.id != id) return;
    --waiting->keep_alives_in_flight;
    if (const LeaseInfo* kept = std::get_if<LeaseInfo>(&result)) {
      current.until = kept->until;
      if (kept->id == 0) listener_.wake(claim->token);
    }
    plan_keep_alive(*waiting);
  };
  leases_.keep_alive(lease, {Traffic::waiter_keep_alive, 0, third / 2}, then);
}

}  // namespace latchkey::detail::etcd
