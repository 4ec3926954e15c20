#pragma once

#include <atomic>
#include <memory>

#include <latchkey/detail/base/system.hpp>
#include <latchkey/detail/base/thread.hpp>

namespace latchkey::detail {

/// A T that starts afresh in a forked child. The ancestor's is never touched again: a thread that
/// the child doesn't have may have been using it, and its sockets are the ancestor's.
template <class T>
class PerProcess {
 public:
  template <class... Args>
  explicit PerProcess(const Args&... args) : slot_{new Slot{args...}} {}
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    const DeferCancellation deferred;
    if (find() != nullptr) delete slot_.load();
  }

  /// Null in a child that has none yet.
  [[nodiscard]] T* find() const {
    Slot* slot = slot_;
    return slot->generation == fork_generation() ? &slot->value : nullptr;
  }

  /// In a child that has none yet, makes one from `args`.
  template <class... Args>
  T& get(const Args&... args) const {
    Slot* slot = slot_;
    if (slot->generation == fork_generation()) return slot->value;
    auto fresh = std::make_unique<Slot>(args...);
    return slot_.compare_exchange_strong(slot, fresh.get()) ? fresh.release()->value : slot->value;
  }

 private:
  struct Slot {
    template <class... Args>
    explicit Slot(const Args&... args) : value{args...} {}

    unsigned generation = fork_generation();
    T value;
  };

  mutable std::atomic<Slot*> slot_;
};

}  // namespace latchkey::detail
