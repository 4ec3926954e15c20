#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include <latchkey/detail/lock/backend.hpp>

namespace sim {

using latchkey::detail::Answer;
using latchkey::detail::Duration;
using latchkey::detail::Millis;
using latchkey::detail::Time;

/// A model of a store with exclusive keys and queues. Its times are true ones: a clock that runs
/// fast shows as leases that end early.
class Store {
 public:
  struct Waiter {
    std::string value;
    Millis claim_lease{};
    std::function<void()> wake;
  };

  struct Reply {
    Answer answer;
    bool rejoined = false;  ///< The waiter was not in the queue.
  };

  explicit Store(const Time& now) : now_{now} {}

  /// How much faster than true time its clock runs, in thousandths.
  int fast_by = 0;
  /// If not zero, it promises no lease for longer than this, as a store with sessions does.
  Duration session{};

  [[nodiscard]] Time limit() const {
    return session == Duration{} ? latchkey::detail::never : now_ + session;
  }

  /// When `value` loses the key; the past if it doesn't hold it.
  [[nodiscard]] Time end_for(const std::string& key, const std::string& value) const {
    const auto found = keys_.find(key);
    return found != keys_.end() && found->second.value == value ? found->second.end : Time{};
  }

  [[nodiscard]] bool holds(const std::string& key, const std::string& value) const {
    return end_for(key, value) > now_;
  }

  [[nodiscard]] bool taken(const std::string& key) { return keys_[key].end > now_; }
  [[nodiscard]] std::size_t waiters(const std::string& key) { return keys_[key].queue.size(); }

  [[nodiscard]] bool queues(const std::string& key, const std::string& value) {
    const auto& queue = keys_[key].queue;
    return std::any_of(queue.begin(), queue.end(),
                       [&](const auto& entry) { return entry.second.value == value; });
  }

  /// Waiters are served by rising `ticket`.
  Reply acquire(const std::string& key, Millis ttl, const Waiter& who, std::int64_t ticket,
                bool stay) {
    Key& state = keys_[key];
    const bool was_queued = !state.queue.try_emplace(ticket, who).second;
    if (!taken(key) && state.queue.begin()->first != ticket) hand_over(state);
    const bool granted = !taken(key) || state.value == who.value;
    if (granted || !stay) state.queue.erase(ticket);
    if (!granted) return {{.queued = stay}, !was_queued};
    state.value = who.value;
    prolong(state, ttl);
    return {{.granted = true, .fence = ++fence_, .limit = limit()}};
  }

  bool renew(const std::string& key, const std::string& value, Millis ttl) {
    if (!holds(key, value)) return false;
    prolong(keys_[key], ttl);
    return true;
  }

  bool release(const std::string& key, const std::string& value) {
    Key& state = keys_[key];
    std::erase_if(state.queue, [&](const auto& entry) { return entry.second.value == value; });
    if (!holds(key, value)) return false;
    erase(key);
    if (!state.queue.empty()) hand_over(state);
    return true;
  }

  void replace(const std::string& key, const std::string& value, const std::string& by) {
    if (holds(key, value)) keys_[key].value = by;
  }

  /// Who holds the key; empty if nobody does.
  [[nodiscard]] std::string holder(const std::string& key) {
    return taken(key) ? keys_[key].value : "";
  }

  /// As an operator or an eviction would.
  void erase(const std::string& key) { keys_[key].end = {}; }
  /// As a move to a server whose clock is ahead would.
  void shorten(const std::string& key, Duration by) { keys_[key].end -= by; }

 private:
  struct Key {
    std::string value;
    Time end{};
    std::map<std::int64_t, Waiter> queue;
  };

  void prolong(Key& state, Duration ttl) const {
    state.end = std::max(state.end, now_ + ttl * 1000 / (1000 + fast_by));
  }

  void hand_over(Key& state) {
    const Waiter first = std::move(state.queue.extract(state.queue.begin()).mapped());
    state.value = first.value;
    prolong(state, first.claim_lease);
    first.wake();
  }

  const Time& now_;
  std::map<std::string, Key> keys_;
  std::int64_t fence_ = 0;
};

}  // namespace sim
