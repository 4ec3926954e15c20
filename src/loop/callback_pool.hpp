#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include <latchkey/detail/base/scheduler.hpp>

namespace latchkey::detail {

/// Runs user code, in order, on a thread that holds none of our mutexes. When tasks block, it adds
/// threads for those behind them, up to `max_threads`, and lets the extra ones go once the queue is
/// empty.
class CallbackPool {
 public:
  /// Tasks count as blocked when fewer than `tasks` of a backlog start in a `period`.
  struct Pace {
    Duration period;
    std::uint64_t tasks;
  };

  static constexpr std::size_t max_threads = 32;

  CallbackPool(Scheduler& scheduler, const char* thread_name, Pace pace);
  CallbackPool(const CallbackPool&) = delete;
  CallbackPool& operator=(const CallbackPool&) = delete;
  /// Doesn't wait: tasks that are queued still run.
  ~CallbackPool();

  /// In the loop.
  void post(std::function<void()> task);
  /// Tasks that have yet to start.
  [[nodiscard]] std::size_t backlog() const;

  /// Outside the loop: waits until no task is queued or running, except the caller's own. Tasks
  /// that have outlasted one such wait don't hold up the next.
  void wait_until_idle(Time deadline);

 private:
  struct Pool;

  void notify();
  void supervise();

  Scheduler& scheduler_;
  Pace pace_;
  std::shared_ptr<Pool> pool_;
  Timer timer_{scheduler_, [this] { supervise(); }};
  bool will_notify_ = false;
  std::uint64_t posted_ = 0;
  std::uint64_t posted_at_last_look_ = 0;
  std::uint64_t started_at_last_look_ = 0;
};

}  // namespace latchkey::detail
