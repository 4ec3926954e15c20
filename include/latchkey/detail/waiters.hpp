#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <latchkey/detail/backend.hpp>
#include <latchkey/detail/scheduler.hpp>

namespace latchkey::detail {

/// This client's waiters, in a local queue for each key. Only the first of a queue asks the store
/// unprompted, so a thousand idle waiters cost what one does.
class Waiters {
 public:
  class Waiter;

  struct Queue {
    std::list<Waiter*> waiters;
    Time probe_at{};  ///< When the first waiter asks next. It survives a change of first waiter.
  };

  class Waiter {
   public:
    /// Ask the store now.
    virtual void wake() = 0;
    /// Decide again when to ask: it has become first, or this client has just released the key.
    virtual void reschedule() = 0;

   protected:
    virtual ~Waiter() = default;
    [[nodiscard]] Queue* queue() const { return queue_; }
    [[nodiscard]] bool is_first() const {
      return queue_ != nullptr && queue_->waiters.front() == this;
    }

   private:
    friend class Waiters;
    Queue* queue_ = nullptr;
    std::list<Waiter*>::iterator in_queue_;
  };

  explicit Waiters(Scheduler& scheduler) : read_interest_{scheduler} {}

  void join(Waiter& waiter, const Claim& claim) {
    if (waiter.queue_ != nullptr) return;
    waiter.queue_ = &queues_[claim.key];
    waiter.in_queue_ = waiter.queue_->waiters.insert(waiter.queue_->waiters.end(), &waiter);
    by_token_[claim.token] = &waiter;
    read_interest_.set(true);
  }

  void leave(Waiter& waiter, const Claim& claim) {
    if (waiter.queue_ == nullptr) return;
    Queue& queue = *std::exchange(waiter.queue_, nullptr);
    const bool was_first = queue.waiters.front() == &waiter;
    queue.waiters.erase(waiter.in_queue_);
    by_token_.erase(claim.token);
    read_interest_.set(!by_token_.empty());
    if (queue.waiters.empty()) {
      queues_.erase(claim.key);
    } else if (was_first) {
      queue.waiters.front()->reschedule();
    }
  }

  void wake(std::string_view token) {
    if (const auto found = by_token_.find(token); found != by_token_.end()) found->second->wake();
  }

  /// Does nothing unless `token` is first, or each waiter that it wakes would wake all again.
  void wake_those_behind(std::string_view token) {
    const auto found = by_token_.find(token);
    if (found == by_token_.end() || !found->second->is_first()) return;
    for (Waiter* other : found->second->queue_->waiters) {
      if (other != found->second) other->wake();
    }
  }

  void wake_first() {
    for (const auto& [key, queue] : queues_) queue.waiters.front()->wake();
  }

  void released(const std::string& key) {
    if (queues_.empty()) return;
    if (const auto found = queues_.find(key); found != queues_.end()) {
      found->second.waiters.front()->reschedule();
    }
  }

 private:
  std::unordered_map<std::string, Queue> queues_;
  std::unordered_map<std::string_view, Waiter*> by_token_;
  ReadInterest read_interest_;
};

}  // namespace latchkey::detail
