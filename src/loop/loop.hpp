#pragma once

#include <poll.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <latchkey/detail/base/scheduler.hpp>

#include "loop/follower.hpp"
#include "loop/owned_mutex.hpp"
#include "loop/skipping_clock.hpp"
#include "platform/os.hpp"
#include "platform/platform.hpp"

namespace latchkey::detail {

class Watch;

/// A borrowed `void()` callable.
class FunctionRef {
 public:
  template <class F>
  FunctionRef(const F& step)
      : object_{&step}, call_{[](const void* f) { (*static_cast<const F*>(f))(); }} {}
  void operator()() const { call_(object_); }

 private:
  const void* object_;
  void (*call_)(const void*);
};

/// Work for a thread to do as soon as it has let go of the loop's mutex. It must not block.
class UnlockedWork {
 public:
  virtual void run() = 0;

 protected:
  virtual ~UnlockedWork() = default;

 private:
  friend class Loop;
  std::shared_ptr<UnlockedWork> next_;
};

/// An event loop without a thread of its own, in the leader/followers pattern. Code runs "in
/// the loop" inside a step, or in a callback that a step set up. It then holds the loop's one
/// mutex, so it never blocks, and never runs or destroys anything of the user's.
///
/// A blocked caller that finds nobody polling becomes the leader, and does the I/O and timers for
/// all until its own call ends; the others sleep as followers. So a lone caller never waits for
/// another thread. The background thread leads while there is work but no caller, and in
/// place of a leader that the system doesn't run.
class Loop final : public Scheduler, public std::enable_shared_from_this<Loop> {
 public:
  explicit Loop(Duration spin)
      : Scheduler{static_cast<std::uint32_t>(std::hash<std::string>{}(random_uuid()))},
        spin_{spin} {}

  [[nodiscard]] Time now() const noexcept override { return clock_.now(); }
  [[nodiscard]] bool in_loop() const noexcept override { return mutex_.owned() || stopped_; }

  /// Runs `step` in the loop. Whatever it starts goes on in the background.
  void run(FunctionRef step) noexcept;
  /// The same, for a request whose reply nobody waits for. The next caller reads that along with
  /// its own, which is much cheaper than waking the background thread. That one comes a little
  /// later.
  void run_unhurried(FunctionRef step) noexcept;
  /// Runs `step` in the loop and blocks until `completion` is raised, doing the I/O itself if no
  /// other thread is. Runs `on_exit` last if it is in the loop when its call ends, as a leader is.
  void run_until(Completion& completion, FunctionRef step, FunctionRef on_exit) noexcept;
  /// In the loop.
  void raise(Completion& completion);
  /// Makes sure of the background thread before something depends on it. Throws if there is none.
  void need_background();

  /// For the test store: moves the clock forward. In the loop, or before its first use.
  void skip(Duration duration) {
    clock_.skip(duration);
    poll_outdated_ = true;
  }

  /// Whether replies may lie unread for a while, because of `run_unhurried`.
  [[nodiscard]] bool nobody_reads() const {
    return leader_ == nullptr && followers_.empty() && waking_ == 0 && unhurried_until_ != Time{};
  }

  /// When the loop last ran so late that the process must have been paused.
  [[nodiscard]] Time last_pause() const { return last_pause_; }

  [[nodiscard]] bool caller_leads() const { return leaders_completion_ != nullptr; }

  /// In the loop: runs `work`, which may block, on a thread of its own, and then `then` in the loop
  /// unless that has stopped. False if no thread could be started.
  bool offload(std::function<void()> work, std::function<void()> then);

  /// In the loop: as `defer`, with Nagle-style batching. It first lets the callers that have just
  /// been woken run, for at most a millisecond. Many come straight back with another request, which
  /// can then share the write.
  void defer_write(std::function<void()> write) { writes_.push_back(std::move(write)); }

  /// In the loop: has this thread run `work`. It is for system calls that other threads need not
  /// wait for. Not again for the same object before it has begun to run.
  void after_unlock(std::shared_ptr<UnlockedWork> work) {
    work->next_ = std::move(after_unlock_);
    after_unlock_ = std::move(work);
  }

  /// Nothing runs in the loop after this returns. No caller may be inside.
  void stop();

 private:
  friend class Watch;

  using Guard = std::unique_lock<OwnedMutex>;

  /// What a leader polls. The callers share one and the background thread has its own, so that it
  /// can take over from a caller that is still inside `poll`.
  struct Poller {
    platform::WakeEvent wake;
    std::vector<pollfd> fds;
    std::vector<std::uint64_t> watch_ids;
  };

  void lead(Guard& guard, Completion& completion);
  void turn(Guard& guard, Poller& poller, bool block, Duration spin);
  void dispatch(const Poller& poller);
  [[nodiscard]] Time takeover_time() const;
  void note_time(Time time);
  void run_pending();
  void leave(Guard& guard);
  void unlock_and_wake(Guard& guard);
  void wake(Follower& follower);
  void hand_to_background();
  bool start_background();
  void run_background();
  void set_alarm(Time time) {
    if (has_background_) alarm_.set_by(clock_.real(time));
  }

  const Duration spin_;
  SkippingClock clock_;
  OwnedMutex mutex_;
  bool stopped_ = false;
  Time due_back_ = never;
  Time last_pause_ = Time::min();

  std::vector<Watch*> watches_;
  std::uint64_t last_watch_id_ = 0;

  // The leader.
  Poller callers_poller_;
  Poller background_poller_;
  Poller* leader_ = nullptr;
  const Completion* leaders_completion_ = nullptr;
  bool poll_outdated_ = false;   // What it polls has changed, or its call has ended.
  bool caller_stalled_ = false;  // A caller that lost the lead still has `callers_poller_`.
  Time polling_until_{};
  Time hang_up_at_ = never;  // When the background thread saw one that the leader hasn't handled.

  // The followers.
  std::vector<Follower*> followers_;
  Follower* to_wake_ = nullptr;
  std::size_t next_leaders_ = 0;        // Woken to lead, and not yet back in the loop.
  std::atomic<std::size_t> waking_{0};  // Woken, and not yet running.
  YieldHistory yields_;

  std::vector<std::function<void()>> writes_;
  std::atomic<bool> has_writes_{false};
  Time write_by_ = never;
  std::shared_ptr<UnlockedWork> after_unlock_;

  // The background thread.
  std::thread background_;
  std::atomic<bool> has_background_{false};
  platform::Alarm alarm_;
  Time unhurried_until_{};          // It leaves replies to the callers until then.
  bool idle_set_outdated_ = false;  // The sockets that it watches for hang-ups have changed.
};

/// Calls its action, in the loop, with poll's `revents` whenever a descriptor is ready.
class Watch {
 public:
  Watch(Loop& loop, std::function<void(int)> action) : loop_{loop}, action_{std::move(action)} {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { clear(); }

  void set(int fd, short events);
  /// Before the descriptor is closed.
  void clear();

 private:
  friend class Loop;
  Loop& loop_;
  std::function<void(int)> action_;
  int fd_ = -1;
  short events_ = 0;
  std::uint64_t id_ = 0;  // Descriptor numbers are reused; a stale event must not match.
};

}  // namespace latchkey::detail
