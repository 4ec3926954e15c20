#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <latchkey/detail/base/scheduler.hpp>
#include <latchkey/detail/lock/admission.hpp>
#include <latchkey/detail/lock/backend.hpp>

namespace latchkey::detail {

/// This client's waiters, in a local queue for each key. Only the first of a queue asks the store
/// unprompted, so a thousand idle waiters cost what one does.
///
/// When the store may have dropped a queue's waiters, they *rejoin*: all ask again, in order. A few
/// are woken at first, and each wakes one more as its request leaves, so no step is long.
///
/// Where clients share no queue, a release would always go to a waiter of the same client, which
/// hears of it first. So once in each `turn` the key is left free for the others to find.
class Waiters {
 public:
  class Waiter;

  struct Queue {
    std::list<Waiter*> waiters;
    std::list<Waiter*>::iterator next_to_rejoin = waiters.end();
    Time probe_at{};  ///< When the first waiter asks next. It survives a change of first waiter.
    Duration polling_round{};  ///< As in the first waiter's last `Answer`.
    Time turn_began{};
    std::uint32_t generation = 0;  ///< `generation_` when this queue was made or last rejoined.
  };

  class Waiter {
   public:
    /// Ask the store again. It must not join or leave before the stack has unwound.
    virtual void wake(Priority priority) = 0;
    /// Decide again when to ask: it has become first, or this client has just released the key.
    virtual void reschedule() = 0;
    /// This client has just released the key, and leaves it to others until `Queue::probe_at`.
    virtual void give_way() = 0;

   protected:
    virtual ~Waiter() = default;
    [[nodiscard]] Queue* queue() const { return queue_; }
    [[nodiscard]] bool is_first() const {
      return queue_ != nullptr && queue_->waiters.front() == this;
    }

   private:
    friend class Waiters;
    enum class Rejoining : std::uint8_t { no, woken, asked };

    Queue* queue_ = nullptr;
    std::list<Waiter*>::iterator in_queue_;
    Rejoining rejoining_ = Rejoining::no;
    std::uint32_t thread_ = 0;
  };

  explicit Waiters(Scheduler& scheduler) : clock_{scheduler}, read_interest_{scheduler} {}

  /// How many keys have waiters.
  [[nodiscard]] std::size_t keys() const { return queues_.size(); }

  /// Whether the key has waiters, and only this client can keep a newcomer from overtaking them.
  [[nodiscard]] bool keeps_order_of(const std::string& key) const {
    const auto found = queues_.empty() ? queues_.end() : queues_.find(key);
    return found != queues_.end() && found->second.polling_round > Duration::zero();
  }

  /// `thread` is the number of the thread that it blocks, or 0.
  void join(Waiter& waiter, const Claim& claim, std::uint32_t thread) {
    if (waiter.queue_ != nullptr) return;
    waiter.thread_ = thread;
    if (thread != 0) blocked_[thread] = {&claim};
    waiter.queue_ = &queues_[claim.key];
    if (waiter.queue_->waiters.empty()) {
      waiter.queue_->turn_began = clock_.now();
      waiter.queue_->generation = generation_;
    }
    waiter.in_queue_ = waiter.queue_->waiters.insert(waiter.queue_->waiters.end(), &waiter);
    by_token_[claim.token] = &waiter;
    read_interest_.set(true);
  }

  void leave(Waiter& waiter, const Claim& claim) {
    if (waiter.queue_ == nullptr) return;
    Queue& queue = *std::exchange(waiter.queue_, nullptr);
    const bool was_first = queue.waiters.front() == &waiter;
    const bool was_woken = std::exchange(waiter.rejoining_, Rejoining::no) == Rejoining::woken;
    if (queue.next_to_rejoin == waiter.in_queue_) ++queue.next_to_rejoin;
    queue.waiters.erase(waiter.in_queue_);
    by_token_.erase(claim.token);
    if (waiter.thread_ != 0) blocked_.erase(waiter.thread_);
    read_interest_.set(!by_token_.empty());
    if (queue.waiters.empty()) {
      queues_.erase(claim.key);
      return;
    }
    if (was_woken) rejoin_next(queue, Priority::join);
    if (was_first) queue.waiters.front()->reschedule();
  }

  /// Notes that `thread` took `held`. True, once for each wait, if that thread is now blocked on a
  /// key of which it has taken every place.
  bool waits_for_itself(std::uint32_t thread, const Claim& held) {
    const auto found = blocked_.find(thread);
    if (found == blocked_.end() || found->second.claim->key != held.key) return false;
    auto& [claim, own] = found->second;
    const int places = held.mode.permits > 0 ? std::max(claim->mode.permits, 1) : 1;
    return own.insert(held.token).second && std::cmp_equal(own.size(), places);
  }

  /// The waiter is sending a request.
  static void note_request(Waiter& waiter) {
    const bool woken = waiter.rejoining_ == Rejoining::woken;
    waiter.rejoining_ = woken ? Rejoining::asked : Rejoining::no;
    if (woken) rejoin_next(*waiter.queue_, Priority::join);
  }

  void wake(std::string_view token) {
    const auto found = by_token_.find(token);
    if (found != by_token_.end()) found->second->wake(Priority::hand_over);
  }

  /// False if the key has no waiter.
  bool wake_first(const std::string& key) {
    const auto found = queues_.empty() ? queues_.end() : queues_.find(key);
    if (found != queues_.end()) found->second.waiters.front()->wake(Priority::hand_over);
    return found != queues_.end();
  }

  /// Has the waiters behind `token` rejoin. Only the first waiter can start that, or each one that
  /// rejoins would start it again.
  void rejoin_behind(std::string_view token) {
    const auto found = by_token_.find(token);
    if (found == by_token_.end()) return;
    const Waiter& waiter = *found->second;
    if (!waiter.is_first() || waiter.rejoining_ != Rejoining::no) return;
    // Urgent, or the first waiter's release could pass them and hand over to a later one.
    rejoin_from(*waiter.queue_, std::next(waiter.in_queue_), Priority::hand_over);
  }

  /// Each present queue then rejoins once, when `rejoin_if_marked` is given one of its waiters.
  void mark_all_to_rejoin() { ++generation_; }

  void rejoin_if_marked(const Waiter& waiter) const {
    Queue* queue = waiter.queue_;
    if (queue == nullptr || std::exchange(queue->generation, generation_) == generation_) return;
    rejoin_from(*queue, queue->waiters.begin(), Priority::join);
  }

  void released(const std::string& key) {
    const auto found = queues_.empty() ? queues_.end() : queues_.find(key);
    if (found == queues_.end()) return;
    Queue& queue = found->second;
    // Turns end at fixed times, because a queue may last for only one hand-over.
    const Time now = clock_.now();
    const bool same_turn =
        now.time_since_epoch() / turn == queue.turn_began.time_since_epoch() / turn;
    if (same_turn || queue.polling_round == Duration::zero()) {
      return queue.waiters.front()->reschedule();
    }
    queue.turn_began = queue.probe_at = now + queue.polling_round;
    queue.waiters.front()->give_way();
  }

 private:
  using Rejoining = Waiter::Rejoining;
  static constexpr int woken_at_first = 64;
  static constexpr Millis turn{500};

  struct Blocked {
    const Claim* claim = nullptr;
    std::set<std::string> own_tokens = {};  // Of that thread's holds on the same key.
  };

  static void rejoin_from(Queue& queue, std::list<Waiter*>::iterator first, Priority priority) {
    queue.next_to_rejoin = first;
    for (int woken = 0; woken < woken_at_first; ++woken) rejoin_next(queue, priority);
  }

  static void rejoin_next(Queue& queue, Priority priority) {
    if (queue.next_to_rejoin == queue.waiters.end()) return;
    Waiter& waiter = **queue.next_to_rejoin++;
    waiter.rejoining_ = Rejoining::woken;
    waiter.wake(priority);
  }

  const Scheduler& clock_;
  std::unordered_map<std::string, Queue> queues_;
  std::unordered_map<std::string_view, Waiter*> by_token_;
  std::unordered_map<std::uint32_t, Blocked> blocked_;  // By thread.
  std::uint32_t generation_ = 0;
  ReadInterest read_interest_;
};

}  // namespace latchkey::detail
