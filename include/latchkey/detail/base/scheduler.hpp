#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include <latchkey/detail/base/heap.hpp>
#include <latchkey/detail/base/system.hpp>

namespace latchkey::detail {

/// Something that has one timer in a Scheduler. It must cancel it before it is destroyed.
class Timed {
 public:
  virtual void on_timer() = 0;

 protected:
  virtual ~Timed() = default;

 private:
  friend class Heap<Time, Timed>;
  HeapIndex heap_index_;
};

/// Time and deferred work, as the state machines see them. The event loop implements it over the
/// real clock, and tests over one that they set. Not thread-safe: its driver serialises all use.
class Scheduler {
 public:
  explicit Scheduler(std::uint32_t seed = 1) : random_{seed} {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  /// Callable from any thread.
  [[nodiscard]] virtual Time now() const noexcept = 0;
  /// For assertions: whether this thread may use the scheduler and the machines now.
  [[nodiscard]] virtual bool in_loop() const noexcept { return true; }

  /// Runs `work` once the present call stack has unwound, before the driver sleeps or leaves.
  void defer(std::function<void()> work) {
    assert(in_loop());
    deferred_.push_back(std::move(work));
  }

  void run_deferred() {
    while (!deferred_.empty()) {
      running_.swap(deferred_);
      for (const auto& work : running_) work();
      running_.clear();
    }
  }

  /// `never` cancels it.
  void set_timer(Timed& timed, Time time) {
    assert(time == never || in_loop());
    time == never ? timers_.remove(timed) : timers_.set(timed, time);
  }
  [[nodiscard]] Time timer_of(const Timed& timed) const {
    return Timers::contains(timed) ? timers_.key_of(timed) : never;
  }
  [[nodiscard]] Time next_timer() const { return timers_.empty() ? never : timers_.first_key(); }

  /// Fires the earliest timer if it is due by `time`.
  bool fire_timer(Time time) {
    if (timers_.empty() || timers_.first_key() > time) return false;
    Timed& timed = timers_.first();
    timers_.remove(timed);
    timed.on_timer();
    return true;
  }

  /// From half of `pause` to all of it, so that clients which failed together don't retry together.
  Duration jitter(Duration pause) {
    constexpr Duration::rep parts = 1024;
    return pause - pause / (2 * parts) * (static_cast<Duration::rep>(random_()) % parts);
  }

  /// Brackets work, such as a release in the background, that shutting down should wait for.
  void begin_cleanup() {
    ++pending_cleanups_;
    ++cleanups_begun_;
  }
  void end_cleanup() { --pending_cleanups_; }
  [[nodiscard]] std::size_t pending_cleanups() const { return pending_cleanups_; }
  [[nodiscard]] std::uint64_t cleanups_begun() const { return cleanups_begun_; }

  /// Whether anything expects input, so that some thread must be reading the sockets.
  [[nodiscard]] bool expects_input() const { return read_interest_ > 0; }

 protected:
  void drop_deferred() { deferred_.clear(); }

 private:
  friend class ReadInterest;
  using Timers = Heap<Time, Timed>;

  Timers timers_;
  std::minstd_rand random_;
  std::vector<std::function<void()>> deferred_;
  std::vector<std::function<void()>> running_;
  std::size_t read_interest_ = 0;
  std::size_t pending_cleanups_ = 0;
  std::uint64_t cleanups_begun_ = 0;
};

/// Calls its action once at the time it was last set to. One that is not set may be destroyed on
/// any thread.
class Timer final : private Timed {
 public:
  Timer(Scheduler& scheduler, std::function<void()> action)
      : scheduler_{scheduler}, action_{std::move(action)} {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() override { cancel(); }

  [[nodiscard]] Time at() const { return scheduler_.timer_of(*this); }
  void set(Time time) { scheduler_.set_timer(*this, time); }
  void cancel() { set(never); }

 private:
  void on_timer() override { action_(); }

  Scheduler& scheduler_;
  std::function<void()> action_;
};

/// While on, tells the driver that input is expected. Without any, the background thread leaves the
/// sockets alone, so that a lone caller reads its own replies.
class ReadInterest {
 public:
  explicit ReadInterest(Scheduler& scheduler) : scheduler_{scheduler} {}
  ReadInterest(const ReadInterest&) = delete;
  ReadInterest& operator=(const ReadInterest&) = delete;
  ~ReadInterest() { set(false); }

  void set(bool on) {
    if (std::exchange(on_, on) == on) return;
    on ? ++scheduler_.read_interest_ : --scheduler_.read_interest_;
  }

 private:
  Scheduler& scheduler_;
  bool on_ = false;
};

}  // namespace latchkey::detail
