#pragma once

#include <atomic>
#include <memory>

#include <latchkey/detail/system.hpp>

namespace latchkey::detail {

/// A T that starts afresh in a forked child. The ancestor's is never touched again, because a
/// thread that the child doesn't have may have been using it.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (const Slot* slot = slot_; slot->generation == fork_generation()) delete slot;
  }

  T& get() const {
    Slot* slot = slot_;
    if (slot->generation == fork_generation()) return slot->value;
    auto fresh = std::make_unique<Slot>();
    return slot_.compare_exchange_strong(slot, fresh.get()) ? fresh.release()->value : slot->value;
  }

 private:
  struct Slot {
    unsigned generation = fork_generation();
    T value;
  };

  mutable std::atomic<Slot*> slot_{new Slot};
};

}  // namespace latchkey::detail
