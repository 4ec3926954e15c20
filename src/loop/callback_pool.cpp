#include "loop/callback_pool.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "platform/os.hpp"

namespace latchkey::detail {

// Its threads are detached and share it, because the last reference to a client may be dropped by a
// task, and a task that blocks must not block the client's destruction.
struct CallbackPool::Pool : std::enable_shared_from_this<Pool> {
  explicit Pool(const char* thread_name) : name{thread_name} {}

  /// With the mutex held.
  void add_thread() {
    std::thread thread = spawn(name, [self = shared_from_this()] { self->work(); });
    if (!thread.joinable()) return;  // `supervise` tries again.
    thread.detach();
    ++threads;
  }

  void work() {
    own = this;
    std::unique_lock guard{mutex};
    while (true) {
      if (tasks.empty()) {
        idle.notify_all();
        if (closed || threads - running > 1) break;
        posted.wait(guard, [this] { return closed || !tasks.empty(); });
        continue;
      }
      std::function<void()> task = std::move(tasks.front());
      tasks.pop_front();
      ++started;
      ++running;
      guard.unlock();
      task();
      task = nullptr;
      guard.lock();
      --running;
    }
    --threads;
  }

  static inline thread_local const Pool* own = nullptr;

  const char* name;
  std::mutex mutex;
  std::condition_variable posted;
  std::condition_variable idle;
  std::deque<std::function<void()>> tasks;
  std::uint64_t started = 0;
  std::uint64_t started_at_last_timeout = 0;  // Of `wait_until_idle`.
  std::size_t threads = 0;
  std::size_t running = 0;
  bool closed = false;
};

CallbackPool::CallbackPool(Scheduler& scheduler, const char* thread_name, Pace pace)
    : scheduler_{scheduler}, pace_{pace}, pool_{std::make_shared<Pool>(thread_name)} {}

CallbackPool::~CallbackPool() {
  const std::lock_guard guard{pool_->mutex};
  pool_->closed = true;
  pool_->posted.notify_all();
}

void CallbackPool::post(std::function<void()> task) {
  {
    const std::lock_guard guard{pool_->mutex};
    pool_->tasks.push_back(std::move(task));
  }
  ++posted_;
  if (!std::exchange(will_notify_, true)) scheduler_.defer([this] { notify(); });
}

std::size_t CallbackPool::backlog() const {
  const std::lock_guard guard{pool_->mutex};
  return pool_->tasks.size();
}

void CallbackPool::notify() {
  will_notify_ = false;
  {
    const std::lock_guard guard{pool_->mutex};
    if (pool_->threads == 0) pool_->add_thread();
    if (timer_.at() == never) {
      posted_at_last_look_ = posted_;
      started_at_last_look_ = pool_->started;
      timer_.set(scheduler_.now() + pace_.period);
    }
  }
  pool_->posted.notify_one();
}

void CallbackPool::supervise() {
  const std::lock_guard guard{pool_->mutex};
  if (pool_->tasks.empty()) return;
  const bool backlog = pool_->started < posted_at_last_look_;
  const bool slow = pool_->started - started_at_last_look_ <
                    pace_.tasks * std::max<std::size_t>(pool_->running, 1);
  if (backlog && slow && pool_->running == pool_->threads) {
    // Doubling keeps the delay logarithmic when every task blocks.
    const std::size_t more = std::clamp<std::size_t>(pool_->threads, 1, pool_->tasks.size());
    for (std::size_t added = 0; added < more && pool_->threads < max_threads; ++added) {
      pool_->add_thread();
    }
  }
  pool_->posted.notify_all();
  posted_at_last_look_ = posted_;
  started_at_last_look_ = pool_->started;
  timer_.set(scheduler_.now() + pace_.period);
}

void CallbackPool::wait_until_idle(Time deadline) {
  const std::size_t callers_own = Pool::own == pool_.get() ? 1 : 0;
  std::unique_lock guard{pool_->mutex};
  if (pool_->tasks.empty() && pool_->started == pool_->started_at_last_timeout) return;
  const auto is_idle = [&] { return pool_->tasks.empty() && pool_->running == callers_own; };
  if (!pool_->idle.wait_for(guard, deadline - scheduler_.now(), is_idle)) {
    pool_->started_at_last_timeout = pool_->started;
  }
}

}  // namespace latchkey::detail
