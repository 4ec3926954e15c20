#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/base/per_process.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/detail/recipes/mutex_table.hpp>
#include <latchkey/lock.hpp>

namespace latchkey::detail {

/// What Mutex, RecursiveMutex and SharedMutex have in common.
///
/// Each thread takes a Lock of its own, so the store's queue orders threads and processes alike.
/// It then enters a table of the threads that are inside, which makes it wait only if one of them
/// has lost its lease.
class BasicMutex {
 public:
  /// A mutex can't be copied or moved.
  BasicMutex(const BasicMutex&) = delete;
  /// A mutex can't be assigned.
  BasicMutex& operator=(const BasicMutex&) = delete;

  /// Waits as long as it takes, and holds or throws.
  void lock() { enter(Sharing::exclusive, forever); }

  /// False if it is busy. Trouble with the store is an exception, here and in the timed forms.
  [[nodiscard]] bool try_lock() { return enter(Sharing::exclusive, Duration::zero()); }

  /// False if it stays busy for `wait`.
  template <class Rep, class Period>
  [[nodiscard]] bool try_lock_for(std::chrono::duration<Rep, Period> wait) {
    return enter(Sharing::exclusive, clamped(wait));
  }

  /// False if it stays busy until `time`.
  template <class AnyClock, class Unit>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<AnyClock, Unit> time) {
    return enter(Sharing::exclusive, time_until(time));
  }

  /// Blocks for at most the client's timeout. A loss or a failed release goes to `on_event`.
  void unlock() noexcept {
    MutexTable& table = table_.get();
    if (table.leave()) return;
    // A forked child may be leaving the scope of its parent's guard.
    if (generation_ != fork_generation() && !table.occupied()) return;
    report_misuse(
        "was unlocked on a thread that had not locked it; to release on another thread, use a "
        "Lock");
    table.count_stray_unlock();
  }

  /// Whether the calling thread has locked it, and its lease still runs. No I/O.
  [[nodiscard]] bool held() const noexcept {
    const auto hold = table_.get().own();
    return hold != nullptr && hold->lock.held();
  }

  /// As `Lock::lost()`, for the calling thread's hold. Throws `invalid_argument` if it has none.
  [[nodiscard]] std::stop_token lost() const { return own_hold()->lock.lost(); }

  /// As `Lock::fence()`, for the calling thread's hold. Throws `invalid_argument` if it has none.
  [[nodiscard]] std::int64_t fence() const { return own_hold()->lock.fence(); }

 protected:
  enum class Type { plain, recursive, shared };

  BasicMutex(const Client& client, std::string_view name, LockOptions options, Type type)
      : client_{client}, name_{name}, type_{type} {
    options.watchdog = true;
    arguments_ = Access::arguments(client, name, std::move(options), {});
  }

  ~BasicMutex() {
    MutexTable* table = table_.find();
    if (table != nullptr && table->occupied()) {
      report_misuse("was destroyed while it was locked, which releases it");
    }
  }

  template <class AnyClock, class Unit>
  static Duration time_until(std::chrono::time_point<AnyClock, Unit> time) {
    using Wide = std::chrono::duration<long double>;  // No time point overflows it.
    return clamped(Wide{time.time_since_epoch()} - Wide{AnyClock::now().time_since_epoch()});
  }

  bool enter(Sharing sharing, Duration wait) {
    MutexTable& table = table_.get();
    if (const auto hold = table.own()) {
      if (type_ == Type::recursive && (!hold->abandoned || hold->lock.held())) {
        ++hold->depth;
        return true;
      }
      // An abandoned hold runs out, so its thread can wait for that like any other.
      if (!hold->abandoned) {
        if (wait < forever) return false;
        reject("this thread has already locked " + quote(name_) + " and would wait for itself; " +
               advice(hold->sharing, sharing));
      }
    }
    ClientState& state = *Access::state(client_);
    const Time deadline = state.now() + wait;
    do {
      AcquireArguments arguments = arguments_;
      arguments.mode.sharing = sharing;
      arguments.wait = clamped(deadline - state.now());
      Lock lock = LockAccess::acquire(client_, std::move(arguments), {}, false);
      if (lock && table.enter(std::move(lock), sharing, state, deadline)) return true;
    } while (state.now() < deadline);
    return false;
  }

 private:
  [[nodiscard]] const char* advice(Sharing has, Sharing wants) const {
    if (type_ == Type::plain) return "use RecursiveMutex";
    if (has == Sharing::shared && wants == Sharing::exclusive) {
      return "a reader can't upgrade: call unlock_shared(), then lock(), and read again";
    }
    return "the hold that it has is enough: lock only if held() is false";
  }

  void report_misuse(const char* what) const noexcept {
    Access::state(client_)->emit({.kind = Event::Kind::misuse,
                                  .name = name_,
                                  .message = "the mutex " + quote(name_) + ' ' + what});
  }

  [[nodiscard]] MutexTable::HoldPtr own_hold() const {
    if (auto hold = table_.get().own()) return hold;
    reject("this thread has not locked " + quote(name_));
  }

  Client client_;
  std::string name_;
  Type type_;
  unsigned generation_ = fork_generation();
  AcquireArguments arguments_;
  PerProcess<MutexTable> table_;
};

}  // namespace latchkey::detail
