#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/detail/activity.hpp>
#include <latchkey/detail/backend.hpp>
#include <latchkey/detail/request.hpp>
#include <latchkey/detail/scheduler.hpp>
#include <latchkey/detail/waiters.hpp>
#include <latchkey/options.hpp>

namespace latchkey::detail {

/// Carries events from the state machines to user code, which never runs on their stack.
class EventSink {
 public:
  virtual void report(Event event) = 0;
  virtual void announce_loss(std::stop_source source) = 0;

 protected:
  ~EventSink() = default;
};

class Engine;

/// A state machine. The engine owns it until it retires, which it does only when it has no request
/// in flight; so its callbacks may capture `this`.
class Operation {
 public:
  explicit Operation(Engine& engine) : engine_{engine} {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  /// The store may have lost its data.
  virtual void check() {}
  /// The store has dropped every lock.
  virtual void lose(const std::string& /*why*/) {}
  /// Adds itself, if it is a user's hold or wait.
  virtual void add_to(Activity& /*activity*/) const {}

 protected:
  [[nodiscard]] Engine& engine() const { return engine_; }
  [[nodiscard]] Time now() const noexcept;
  /// From now on, shutting down gives this operation a bounded chance to finish.
  void finish_before_shutdown();
  /// The operation is destroyed once the stack has unwound.
  void retire();

 private:
  friend class Engine;
  Engine& engine_;
  std::list<std::shared_ptr<Operation>>::iterator position_;
  bool is_cleanup_ = false;
};

/// One client's state machines and what they share. It has no thread, socket or clock of its own.
class Engine final : public Listener {
 public:
  Engine(Scheduler& scheduler, EventSink& events, const ClientOptions& options)
      : scheduler_{scheduler}, events_{events}, options_{options}, waiters_{scheduler} {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { backend_.reset(); }  // First, so that nothing can call an operation that is gone.

  void attach(std::unique_ptr<Backend> backend) { backend_ = std::move(backend); }

  template <class T, class... Args>
  std::shared_ptr<T> make(Args&&... args) {
    assert(scheduler_.in_loop());
    auto operation = std::make_shared<T>(*this, std::forward<Args>(args)...);
    operation->position_ = live_.insert(live_.end(), operation);
    return operation;
  }

  [[nodiscard]] Scheduler& scheduler() const { return scheduler_; }
  [[nodiscard]] EventSink& events() const { return events_; }
  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] Duration timeout() const { return options_.timeout; }
  Waiters& waiters() { return waiters_; }

  [[nodiscard]] std::size_t operations() const { return live_.size(); }
  [[nodiscard]] Activity activity() const {
    Activity activity;
    for (const auto& operation : live_) operation->add_to(activity);
    return activity;
  }
  /// Releases, and requests that may yet need one, that are under way; and how many ever began.
  [[nodiscard]] std::size_t pending_cleanups() const { return pending_cleanups_; }
  [[nodiscard]] std::uint64_t cleanups_begun() const { return cleanups_begun_; }

  /// Such as: cannot acquire "job" on db:6379
  [[nodiscard]] std::string context(std::string_view action, std::string_view key) const {
    const std::string name = quote(name_of(options_, key));
    return std::string{action} + ' ' + name + " on " + backend_->address();
  }
  [[nodiscard]] std::string message(std::string_view action, std::string_view key,
                                    std::string_view why) const {
    return (context(action, key) + ": ").append(why);
  }

  void wake(std::string_view token) override { waiters_.wake(token); }
  void wake_first_waiters() override { waiters_.wake_first(); }
  void waiter_was_dropped(std::string_view token) override { waiters_.wake_those_behind(token); }
  [[nodiscard]] bool in_use() const override { return !live_.empty(); }
  void lose_leases(const std::string& why) override {
    for (const auto& operation : live_) operation->lose(why);
  }
  void report(Event event) override { events_.report(std::move(event)); }
  void begin_cleanup() override {
    ++pending_cleanups_;
    ++cleanups_begun_;
  }
  void end_cleanup() override { --pending_cleanups_; }
  void check_leases() override {
    for (const auto& operation : live_) operation->check();
  }

 private:
  friend class Operation;

  Scheduler& scheduler_;
  EventSink& events_;
  const ClientOptions& options_;
  Waiters waiters_;
  std::list<std::shared_ptr<Operation>> live_;
  std::list<std::shared_ptr<Operation>> retired_;
  std::size_t pending_cleanups_ = 0;
  std::uint64_t cleanups_begun_ = 0;
  std::unique_ptr<Backend> backend_;
};

inline Time Operation::now() const noexcept {
  return engine_.scheduler_.now();
}

inline void Operation::finish_before_shutdown() {
  if (!std::exchange(is_cleanup_, true)) engine_.begin_cleanup();
}

inline void Operation::retire() {
  if (std::exchange(is_cleanup_, false)) engine_.end_cleanup();
  if (engine_.retired_.empty()) {
    engine_.scheduler_.defer([&retired = engine_.retired_] { retired.clear(); });
  }
  engine_.retired_.splice(engine_.retired_.end(), engine_.live_, position_);
}

}  // namespace latchkey::detail
