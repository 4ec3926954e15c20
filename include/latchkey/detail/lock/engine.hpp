#pragma once

#include <algorithm>
#include <cassert>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <latchkey/detail/base/scheduler.hpp>
#include <latchkey/detail/lock/activity.hpp>
#include <latchkey/detail/lock/admission.hpp>
#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/detail/lock/backend.hpp>
#include <latchkey/detail/lock/listener.hpp>
#include <latchkey/detail/lock/waiters.hpp>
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

/// A state machine, with one timer and one place in an Admission. The engine owns it until it
/// retires, which it does only when it has no request in flight; so its callbacks may capture
/// `this`.
class Operation : protected Timed, protected Admission::Requester {
 public:
  explicit Operation(Engine& engine) : engine_{engine} {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation() override = default;

  /// The store may have lost its data.
  virtual void check() {}
  /// The store may have dropped its waiters.
  virtual void rejoin() {}
  /// The store has dropped every lock.
  virtual void lose(const std::string& /*why*/) {}
  /// The store has said anew how long each lock lasts.
  virtual void update(const LimitOf& /*limit_of*/) {}
  /// Whether it is the lease on one of these claims.
  [[nodiscard]] virtual bool holds(const std::set<ClaimPtr>& /*claims*/) const { return false; }
  /// Adds itself, if it is a user's hold or wait.
  virtual void add_to(Activity& /*activity*/) const {}
  /// The test store is about to skip time, at most until `target`.
  virtual void prepare_to_skip(Time /*target*/) {}
  /// How far it may then skip before this operation needs a turn.
  [[nodiscard]] virtual Time skip_limit() const { return never; }

 protected:
  [[nodiscard]] Engine& engine() const { return engine_; }
  [[nodiscard]] Time now() const noexcept;
  /// Has `on_timer` called then. `never` cancels it.
  void set_timer(Time time);
  /// From now on, shutting down gives this operation a bounded chance to finish.
  void finish_before_shutdown();
  /// The operation is destroyed once the stack has unwound.
  void retire();

 private:
  friend class Engine;
  void on_timer() override {}
  void on_admitted() override {}

  bool is_cleanup_ = false;
  Engine& engine_;
  std::uint32_t position_ = 0;  // In `Engine::live_`.
};

/// One client's state machines and what they share. It has no thread, socket or clock of its own.
class Engine final : public Listener {
 public:
  Engine(Scheduler& scheduler, EventSink& events, const ClientOptions& options)
      : scheduler_{scheduler}, events_{events}, options_{options}, waiters_{scheduler} {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() {
    backend_.reset();  // First, so that nothing can call an operation that is gone.
    for (const auto& operation : live_) operation->set_timer(never);
  }

  void attach(std::shared_ptr<Backend> backend) { backend_ = std::move(backend); }

  template <class T, class... Args>
  std::shared_ptr<T> make(Args&&... args) {
    assert(scheduler_.in_loop());
    auto operation = std::make_shared<T>(*this, std::forward<Args>(args)...);
    operation->position_ = static_cast<std::uint32_t>(live_.size());
    live_.push_back(operation);
    return operation;
  }

  /// For requests about `claim`; or, if that is null, about no lock. Renewals that wait for
  /// replicas have their own, since they are stuck when a replica is, and other leases must not
  /// suffer.
  Admission& admission_for(const Claim* claim, Priority priority) {
    const void* server = claim != nullptr ? backend_->server_of(*claim) : nullptr;
    const int replicas =
        claim != nullptr && priority == Priority::renewal ? std::max(claim->mode.replicas, 0) : 0;
    return admissions_.try_emplace({server, replicas}, scheduler_, backend_->capacity(), timeout())
        .first->second;
  }
  /// Higher each time.
  Admission::Rank next_rank() { return ++last_rank_; }

  /// When to probe, given the pause that the store asks for. With very many keys the pause grows,
  /// and the time is rounded so that their probes share writes.
  [[nodiscard]] Time probe_time(Time now, Duration pause) const {
    return within_budget(now, pause, backend_->capacity().probe_spacing, waiters_.keys());
  }

  /// The same for the routine check of a held key, whose last request left at `last`.
  [[nodiscard]] Time check_time(Time last) const {
    return within_budget(last, check_interval, backend_->capacity().check_spacing, held_keys_);
  }
  /// Nobody is waiting to hear about a marker, so those get a much smaller budget.
  [[nodiscard]] Time marker_check_time(Time last) const {
    return within_budget(last, check_interval, 64 * backend_->capacity().check_spacing,
                         markers_.size());
  }
  void add_held_keys(std::size_t count) { held_keys_ += count; }
  void remove_held_keys(std::size_t count) { held_keys_ -= count; }

  /// A marker is a lease that no user holds, and that is kept only to be restored after a restart.
  /// It replaces an earlier one for its key. Past the limit, the one that ends first is given up.
  /// `key` must live until `remove_marker`.
  void add_marker(Time end, std::string_view key, Operation& lease) {
    if (const auto earlier = marker_of_key_.extract(key)) earlier.mapped()->lose({});
    marker_of_key_.emplace(key, &lease);
    markers_.emplace(end, &lease);
    if (markers_.size() > max_markers) markers_.extract(markers_.begin()).value().second->lose({});
  }
  void remove_marker(Time end, std::string_view key, Operation& lease) {
    markers_.erase({end, &lease});
    const auto found = marker_of_key_.find(key);
    if (found != marker_of_key_.end() && found->second == &lease) marker_of_key_.erase(found);
  }

  [[nodiscard]] Scheduler& scheduler() const { return scheduler_; }
  [[nodiscard]] EventSink& events() const { return events_; }
  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const ClientOptions& options() const { return options_; }
  [[nodiscard]] Duration timeout() const { return timeout_of(options_); }
  Waiters& waiters() { return waiters_; }

  using Keys = std::multiset<std::string_view>;
  /// The keys that are being released in the background, which this client must not call busy.
  Keys& releasing() { return releasing_; }

  [[nodiscard]] std::size_t operations() const { return live_.size(); }
  /// How many times `check_leases` has been called.
  [[nodiscard]] std::uint32_t checks() const { return checks_; }
  /// Whether some leases have yet to hear of the last time.
  [[nodiscard]] bool checking() const { return check_all_.under_way(); }

  /// A visit to every operation, in steps between which the loop goes on. It meets each one that
  /// lives throughout exactly once, and none that is made after it has begun.
  class Walk {
   public:
    explicit Walk(Engine& engine) : engine_{engine}, unvisited_{engine.live_.size()} {
      engine_.walks_.push_back(this);
    }
    Walk(const Walk&) = delete;
    Walk& operator=(const Walk&) = delete;
    ~Walk() { std::erase(engine_.walks_, this); }

    /// Null at the end.
    Operation* next() { return unvisited_ == 0 ? nullptr : engine_.live_[--unvisited_].get(); }

   private:
    friend class Engine;
    Engine& engine_;
    std::size_t unvisited_;  // The first so many of `live_`.
  };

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
  bool wake_first_waiter(const std::string& key) override { return waiters_.wake_first(key); }
  void wake_all_waiters() override {
    waiters_.mark_all_to_rejoin();
    rejoin_all_.start();
  }
  void waiter_was_dropped(std::string_view token) override { waiters_.rejoin_behind(token); }
  [[nodiscard]] bool in_use() const override { return !live_.empty(); }
  void lose_leases(const std::string& why) override {
    for (const auto& operation : live_) operation->lose(why);
  }
  void update_limits(const LimitOf& limit_of) override {
    for (const auto& operation : live_) operation->update(limit_of);
  }
  void report(Event event) override { events_.report(std::move(event)); }
  void check_leases() override {
    ++checks_;
    check_all_.start();
  }

 private:
  friend class Operation;

  /// Calls a member function on every operation, in steps of a few milliseconds. A million in one
  /// step would stall the loop for longer than a short lease can wait.
  class Broadcast {
   public:
    Broadcast(Engine& engine, void (Operation::*member)()) : engine_{engine}, member_{member} {}

    /// A walk that is under way finishes before the next begins. If it were restarted, a connection
    /// that keeps breaking could keep the oldest operations from ever being visited.
    void start() {
      wanted_ = true;
      if (!walk_) step();
    }

    [[nodiscard]] bool under_way() const { return walk_ || wanted_; }

   private:
    static constexpr Millis step_length{5};
    static constexpr int visits_per_clock_reading = 256;
    /// Between steps, so that other threads can enter the loop.
    static constexpr std::chrono::microseconds pause{100};

    void step() {
      const Scheduler& clock = engine_.scheduler_;
      const Time end = clock.now() + step_length;
      for (int visits = 1; visits % visits_per_clock_reading != 0 || clock.now() < end; ++visits) {
        if (!walk_ && !std::exchange(wanted_, false)) return;
        if (!walk_) walk_.emplace(engine_);
        Operation* operation = walk_->next();
        operation != nullptr ? (operation->*member_)() : walk_.reset();
      }
      timer_.set(clock.now() + pause);
    }

    Engine& engine_;
    void (Operation::*member_)();
    std::optional<Walk> walk_;
    bool wanted_ = false;  // Another walk, after any that is under way.
    Timer timer_{engine_.scheduler_, [this] { step(); }};
  };

  /// Short enough that a holder hears of a loss within a second.
  static constexpr Millis check_interval{750};
  static constexpr std::size_t max_markers = 10'000;

  std::shared_ptr<Operation> take_out(Operation& operation) {
    const auto move_to = [&](std::size_t position) {
      std::swap(live_[operation.position_], live_[position]);
      std::swap(live_[operation.position_]->position_, operation.position_);
    };
    // It leaves each walk's unvisited range first, so that no walk skips or repeats another.
    std::sort(walks_.begin(), walks_.end(),
              [](const Walk* a, const Walk* b) { return a->unvisited_ < b->unvisited_; });
    for (Walk* walk : walks_) {
      if (operation.position_ < walk->unvisited_) move_to(--walk->unvisited_);
    }
    move_to(live_.size() - 1);
    std::shared_ptr<Operation> taken = std::move(live_.back());
    live_.pop_back();
    return taken;
  }

  void destroy_retired() {
    constexpr std::size_t kept = 4096;
    retired_.clear();
    if (retired_.capacity() > kept) retired_.shrink_to_fit();
    if (live_.capacity() > kept && live_.size() < kept / 4) live_.shrink_to_fit();
  }

  static Time within_budget(Time from, Duration pause, Duration spacing, std::size_t keys) {
    constexpr Millis step{10};
    const Duration for_all = spacing * static_cast<Duration::rep>(keys);
    const Time time = from + std::max(pause, for_all);
    return for_all < step ? time : time - time.time_since_epoch() % step;
  }

  Scheduler& scheduler_;
  EventSink& events_;
  const ClientOptions& options_;
  Waiters waiters_;
  Keys releasing_;
  std::map<std::pair<const void*, int>, Admission> admissions_;  // By server and replicas.
  Admission::Rank last_rank_ = 0;
  std::vector<std::shared_ptr<Operation>> live_;
  std::vector<std::shared_ptr<Operation>> retired_;
  std::vector<Walk*> walks_;
  Broadcast check_all_{*this, &Operation::check};
  Broadcast rejoin_all_{*this, &Operation::rejoin};
  std::uint32_t checks_ = 0;
  std::size_t held_keys_ = 0;
  std::set<std::pair<Time, Operation*>> markers_;
  std::map<std::string_view, Operation*> marker_of_key_;
  std::shared_ptr<Backend> backend_;
};

inline Time Operation::now() const noexcept {
  return engine_.scheduler_.now();
}

inline void Operation::set_timer(Time time) {
  engine_.scheduler_.set_timer(*this, time);
}

inline void Operation::finish_before_shutdown() {
  if (!std::exchange(is_cleanup_, true)) engine_.scheduler_.begin_cleanup();
}

inline void Operation::retire() {
  set_timer(never);
  leave_admission();
  if (std::exchange(is_cleanup_, false)) engine_.scheduler_.end_cleanup();
  if (engine_.retired_.empty()) {
    engine_.scheduler_.defer([&engine = engine_] { engine.destroy_retired(); });
  }
  engine_.retired_.push_back(engine_.take_out(*this));
}

}  // namespace latchkey::detail
