#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/access.hpp>
#include <latchkey/detail/per_process.hpp>
#include <latchkey/lock.hpp>

namespace latchkey::detail {

/// What Mutex, RecursiveMutex and SharedMutex have in common.
///
/// Each thread takes a Lock of its own, so the store's queue orders threads and processes alike.
/// It then enters a table of the threads that are inside, which makes it wait only if one of them
/// has lost its lease.
class BasicMutex {
 public:
  BasicMutex(const BasicMutex&) = delete;
  BasicMutex& operator=(const BasicMutex&) = delete;

  /// Waits as long as it takes, and holds or throws.
  void lock() { enter(Sharing::exclusive, forever); }

  /// False if it is busy. Trouble with the store is an exception, here and in the timed forms.
  [[nodiscard]] bool try_lock() { return enter(Sharing::exclusive, Duration::zero()); }

  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> wait) {
    return enter(Sharing::exclusive, clamped(wait));
  }

  template <class AnyClock, class Unit>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<AnyClock, Unit> time) {
    return enter(Sharing::exclusive, time_until(time));
  }

  /// Blocks for at most the client's timeout. A loss or a failed release goes to `on_event`. Does
  /// nothing on a thread that hasn't locked.
  void unlock() noexcept {
    Lock leaving;  // Released last, outside the table's mutex.
    Table& table = table_.get();
    const std::lock_guard guard{table.mutex};
    const auto mine = table.inside.find(std::this_thread::get_id());
    if (mine == table.inside.end() || --mine->second.depth > 0) return;
    leaving = std::move(mine->second.lock);
    table.inside.erase(mine);
    table.vacated.notify_all();
  }

  /// Whether the calling thread has locked it, and its lease still runs. No I/O.
  [[nodiscard]] bool held() const noexcept {
    const Hold* hold = own_hold();
    return hold != nullptr && hold->lock.held();
  }

  /// As `Lock::lost()`, for the calling thread's hold. Throws `invalid_argument` if it has none.
  [[nodiscard]] std::stop_token lost() const { return own_lock().lost(); }

  /// As `Lock::fence()`, for the calling thread's hold. Throws `invalid_argument` if it has none.
  [[nodiscard]] std::int64_t fence() const { return own_lock().fence(); }

 protected:
  enum class Reentrant { no, yes };

  BasicMutex(const Client& client, std::string_view name, LockOptions options, Reentrant reentrant)
      : client_{client}, name_{name}, reentrant_{reentrant} {
    options.watchdog = true;
    request_ = Access::request(client, name, std::move(options), {});
  }
  ~BasicMutex() = default;

  template <class AnyClock, class Unit>
  static Duration time_until(std::chrono::time_point<AnyClock, Unit> time) {
    using Wide = std::chrono::duration<long double>;  // No time point overflows it.
    return clamped(Wide{time.time_since_epoch()} - Wide{AnyClock::now().time_since_epoch()});
  }

  bool enter(Sharing sharing, Duration wait) {
    if (Hold* hold = own_hold()) return reenter(*hold, wait);
    const Time deadline = Clock::now() + wait;
    do {
      AcquireRequest request = request_;
      request.mode.sharing = sharing;
      request.wait = clamped(deadline - Clock::now());
      Lock lock = LockAccess::acquire(client_, std::move(request), {}, false);
      if (lock && enter_table(lock, sharing, deadline)) return true;
    } while (Clock::now() < deadline);
    return false;
  }

 private:
  struct Hold {
    Lock lock;
    Sharing sharing = Sharing::exclusive;
    std::size_t depth = 1;
  };

  struct Table {
    std::mutex mutex;
    std::condition_variable vacated;
    std::map<std::thread::id, Hold> inside;  // One writer, or readers.
  };

  bool reenter(Hold& hold, Duration wait) const {
    if (reentrant_ == Reentrant::yes) {
      ++hold.depth;
      return true;
    }
    if (wait < forever) return false;
    reject("this thread has already locked " + quote(name_) +
           " and would wait for itself; use RecursiveMutex");
  }

  /// Takes `lock`, unless the time or its lease runs out while a thread that lost its lease is
  /// inside.
  bool enter_table(Lock& lock, Sharing sharing, Time deadline) {
    Table& table = table_.get();
    const auto room = [&] {
      return table.inside.empty() ||
             (sharing == Sharing::shared && table.inside.begin()->second.sharing == sharing);
    };
    std::unique_lock guard{table.mutex};
    if (!table.vacated.wait_for(guard, deadline - Clock::now(), room) || !lock.held()) return false;
    Hold& hold = table.inside[std::this_thread::get_id()];
    hold.lock = std::move(lock);
    hold.sharing = sharing;
    return true;
  }

  /// Only its own thread changes or removes a hold, so it may be used without the table's mutex.
  [[nodiscard]] Hold* own_hold() const {
    Table& table = table_.get();
    const std::lock_guard guard{table.mutex};
    const auto mine = table.inside.find(std::this_thread::get_id());
    return mine == table.inside.end() ? nullptr : &mine->second;
  }

  [[nodiscard]] const Lock& own_lock() const {
    if (const Hold* hold = own_hold()) return hold->lock;
    reject("this thread has not locked " + quote(name_));
  }

  Client client_;
  std::string name_;
  Reentrant reentrant_;
  AcquireRequest request_;
  PerProcess<Table> table_;
};

}  // namespace latchkey::detail
