#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <latchkey/detail/backend.hpp>
#include <latchkey/detail/scheduler.hpp>

namespace latchkey::detail {

/// This client's waiters, in a line for each key. Only the first of a line asks the store
/// unprompted, so a thousand idle waiters cost what one does.
class Waiters {
 public:
  class Waiter;

  struct Line {
    std::list<Waiter*> waiters;
    Time probe_at{};  ///< When the first waiter asks next. It survives a change of first waiter.
  };

  class Waiter {
   public:
    /// Ask the store now.
    virtual void wake() = 0;
    /// The waiter has become first, or this client has just released the key.
    virtual void nudge() = 0;

   protected:
    virtual ~Waiter() = default;
    [[nodiscard]] Line* line() const { return line_; }
    [[nodiscard]] bool first_in_line() const {
      return line_ != nullptr && line_->waiters.front() == this;
    }

   private:
    friend class Waiters;
    Line* line_ = nullptr;
    std::list<Waiter*>::iterator in_line_;
  };

  explicit Waiters(Scheduler& scheduler) : read_interest_{scheduler} {}

  void join(Waiter& waiter, const Claim& claim) {
    if (waiter.line_ != nullptr) return;
    waiter.line_ = &lines_[claim.key];
    waiter.in_line_ = waiter.line_->waiters.insert(waiter.line_->waiters.end(), &waiter);
    by_token_[claim.token] = &waiter;
    read_interest_.set(true);
  }

  void leave(Waiter& waiter, const Claim& claim) {
    if (waiter.line_ == nullptr) return;
    Line& line = *std::exchange(waiter.line_, nullptr);
    const bool was_first = line.waiters.front() == &waiter;
    line.waiters.erase(waiter.in_line_);
    by_token_.erase(claim.token);
    read_interest_.set(!by_token_.empty());
    if (line.waiters.empty()) {
      lines_.erase(claim.key);
    } else if (was_first) {
      line.waiters.front()->nudge();
    }
  }

  void wake(std::string_view token) {
    if (const auto found = by_token_.find(token); found != by_token_.end()) found->second->wake();
  }

  /// Only the first of a line wakes the others, or each of them would wake all again.
  void wake_those_behind(std::string_view token) {
    const auto found = by_token_.find(token);
    if (found == by_token_.end() || !found->second->first_in_line()) return;
    for (Waiter* other : found->second->line_->waiters) {
      if (other != found->second) other->wake();
    }
  }

  void wake_first() {
    for (const auto& [key, line] : lines_) line.waiters.front()->wake();
  }

  void released(const std::string& key) {
    if (lines_.empty()) return;
    if (const auto found = lines_.find(key); found != lines_.end()) {
      found->second.waiters.front()->nudge();
    }
  }

 private:
  std::unordered_map<std::string, Line> lines_;
  std::unordered_map<std::string_view, Waiter*> by_token_;
  ReadInterest read_interest_;
};

}  // namespace latchkey::detail
