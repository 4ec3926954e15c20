#pragma once

#include <cassert>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include <latchkey/detail/system.hpp>

namespace latchkey::detail {

class Timer;

/// Time and deferred work, as the state machines see them. The event loop implements it over the
/// real clock, and tests over one that they set. Not thread-safe: its driver serialises all use.
class Scheduler {
 public:
  Scheduler() = default;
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

  [[nodiscard]] Time next_timer() const { return heap_.empty() ? never : heap_.front().at; }

  /// Fires the earliest timer if it is due by `time`.
  bool fire_timer(Time time);

  /// Whether anything expects input, so that some thread must be reading the sockets.
  [[nodiscard]] bool expects_input() const { return read_interest_ > 0; }

 protected:
  void drop_deferred() { deferred_.clear(); }

 private:
  friend class Timer;
  friend class ReadInterest;

  struct Entry {
    Time at;
    Timer* timer;
  };

  void place(std::size_t index, Entry entry);
  void sift(std::size_t index, Entry entry);

  std::vector<Entry> heap_;
  std::vector<std::function<void()>> deferred_;
  std::vector<std::function<void()>> running_;
  std::size_t read_interest_ = 0;
};

/// Calls its action once at the time it was last set to. One that is not set may be destroyed on
/// any thread.
class Timer {
 public:
  Timer(Scheduler& scheduler, std::function<void()> action)
      : scheduler_{scheduler}, action_{std::move(action)} {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  [[nodiscard]] Time at() const { return index_ == unset ? never : scheduler_.heap_[index_].at; }

  void set(Time time) {
    assert(scheduler_.in_loop());
    if (time == never) return cancel();
    if (index_ == unset) {
      scheduler_.heap_.emplace_back();
      index_ = scheduler_.heap_.size() - 1;
    }
    scheduler_.sift(index_, {time, this});
  }

  void cancel() {
    if (index_ == unset) return;
    const std::size_t hole = std::exchange(index_, unset);
    const Scheduler::Entry last = scheduler_.heap_.back();
    scheduler_.heap_.pop_back();
    if (last.timer != this) scheduler_.sift(hole, last);
  }

 private:
  friend class Scheduler;
  static constexpr std::size_t unset = static_cast<std::size_t>(-1);

  Scheduler& scheduler_;
  std::function<void()> action_;
  std::size_t index_ = unset;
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

inline bool Scheduler::fire_timer(Time time) {
  if (heap_.empty() || heap_.front().at > time) return false;
  Timer& timer = *heap_.front().timer;
  timer.cancel();
  timer.action_();
  return true;
}

inline void Scheduler::place(std::size_t index, Entry entry) {
  heap_[index] = entry;
  entry.timer->index_ = index;
}

// The standard heap functions can't move or remove an entry in the middle.
inline void Scheduler::sift(std::size_t index, Entry entry) {
  while (index > 0 && entry.at < heap_[(index - 1) / 2].at) {
    place(index, heap_[(index - 1) / 2]);
    index = (index - 1) / 2;
  }
  for (std::size_t child = 2 * index + 1; child < heap_.size(); child = 2 * index + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].at < heap_[child].at) ++child;
    if (heap_[child].at >= entry.at) break;
    place(index, heap_[child]);
    index = child;
  }
  place(index, entry);
}

}  // namespace latchkey::detail
