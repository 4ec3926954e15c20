#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <latchkey/detail/base/thread.hpp>
#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/lock.hpp>

namespace latchkey::detail {

/// One thread's hold of a mutex.
///
/// A hold is *abandoned* when its thread can no longer be expected to unlock it. It is then left to
/// expire and not released, because the section that it guards may still be running.
struct MutexHold final : ThreadExitListener {
  MutexHold(Lock acquired, Sharing how) : lock{std::move(acquired)}, sharing{how} {}

  void abandon(std::string_view why) noexcept {
    if (!abandoned.exchange(true)) LockAccess::abandon(lock, why);
  }

  void on_thread_exit() noexcept override {
    thread_exited = true;
    abandon("its thread exited without unlocking it");
  }

  Lock lock;
  const Sharing sharing;
  std::size_t depth = 1;  ///< Only its own thread uses this.
  std::atomic<bool> abandoned = false;
  std::atomic<bool> thread_exited = false;
};

/// The threads that are inside one mutex: one writer, or readers, beside any abandoned holds.
///
/// Holds are destroyed outside the table's mutex, since that releases their locks.
class MutexTable {
 public:
  using HoldPtr = std::shared_ptr<MutexHold>;

  /// The calling thread's hold, or null.
  [[nodiscard]] HoldPtr own() {
    const std::lock_guard guard{mutex_};
    const auto mine = find_own();
    return mine == inside_.end() ? nullptr : mine->second;
  }

  [[nodiscard]] bool occupied() {
    const std::lock_guard guard{mutex_};
    return first_active() != nullptr;
  }

  /// False if the time or the lease runs out while a thread that lost its own lease is inside.
  bool enter(Lock lock, Sharing sharing, ClientState& client, Time deadline) {
    const auto hold = std::make_shared<MutexHold>(std::move(lock), sharing);
    std::vector<HoldPtr> dropped;
    std::unique_lock guard{mutex_};
    while (!has_room(sharing)) {
      if (client.now() >= deadline) return false;
      // In steps, because a thread that exits doesn't notify.
      vacated_.wait_for(guard, std::min<Duration>(deadline - client.now(), Millis{100}));
    }
    if (!hold->lock.held()) return false;

    for (auto each = inside_.begin(); each != inside_.end();) {
      const bool over = each->second->thread_exited && !each->second->lock.held();
      if (over || each->first == std::this_thread::get_id()) {
        dropped.push_back(std::move(each->second));
        each = inside_.erase(each);
      } else {
        ++each;
      }
    }
    add_thread_exit_listener(hold);
    inside_.emplace(std::this_thread::get_id(), hold);
    return true;
  }

  /// False if the calling thread isn't inside.
  bool leave() noexcept {
    HoldPtr leaving;
    const std::lock_guard guard{mutex_};
    const auto mine = find_own();
    if (mine == inside_.end()) return false;
    if (--mine->second->depth > 0) return true;
    leaving = std::move(mine->second);
    inside_.erase(mine);
    remove_thread_exit_listener(*leaving);
    match_stray_unlocks();
    return true;
  }

  /// For an unlock on a thread that isn't inside. It stands for a thread that has exited, if there
  /// is one.
  void count_stray_unlock() noexcept {
    HoldPtr leaving;
    const std::lock_guard guard{mutex_};
    const auto exited = std::find_if(inside_.begin(), inside_.end(), [](const auto& each) {
      return each.second->thread_exited.load();
    });
    if (exited != inside_.end()) {
      leaving = std::move(exited->second);
      inside_.erase(exited);
    } else {
      ++stray_unlocks_;
      match_stray_unlocks();
    }
  }

 private:
  using Holds = std::map<std::thread::id, HoldPtr>;

  /// A new thread may have the id of one that has exited.
  Holds::iterator find_own() {
    const auto mine = inside_.find(std::this_thread::get_id());
    return mine != inside_.end() && mine->second->thread_exited ? inside_.end() : mine;
  }

  [[nodiscard]] const MutexHold* first_active() const {
    for (const auto& [thread, hold] : inside_) {
      if (!hold->abandoned) return hold.get();
    }
    return nullptr;
  }

  [[nodiscard]] bool has_room(Sharing sharing) const {
    const MutexHold* other = first_active();
    return other == nullptr || (sharing == Sharing::shared && other->sharing == sharing);
  }

  /// Which of several readers a stray unlock was meant for shows only once the others have left.
  void match_stray_unlocks() noexcept {
    const auto active = [](const auto& each) { return !each.second->abandoned; };
    if (stray_unlocks_ > 0 &&
        std::count_if(inside_.begin(), inside_.end(), active) <= stray_unlocks_) {
      stray_unlocks_ = 0;
      for (const auto& [thread, hold] : inside_) hold->abandon("another thread unlocked it");
    }
    vacated_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable vacated_;
  Holds inside_;
  std::ptrdiff_t stray_unlocks_ = 0;
};

}  // namespace latchkey::detail
