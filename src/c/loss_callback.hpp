#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <stop_token>

#include <latchkey/detail/base/per_process.hpp>

namespace latchkey::detail::c {

/// A `std::stop_callback` that is set after its owner is made. So unlike one, it can be ended while
/// it is being set, by a callback that runs at once or by a thread that this callback has told.
class LossCallback {
 public:
  struct Function {
    void (*pointer)(void*);
    void* context;
    void operator()() const { pointer(context); }
  };

  /// False if one was set before. `function` may destroy this object.
  bool set(const std::stop_token& lost, Function function) {
    const auto state = std::make_shared<PerProcess<State>>();
    if (is_set_.exchange(true)) return false;
    state_ = state;
    State& here = state->get();
    const std::lock_guard guard{here.setting};
    here.registration = std::make_unique<Registration>(lost, function);
    return true;
  }

  /// Waits for the function if another thread is running it. It never starts later.
  void end() {
    // A forked child doesn't have the thread that was running it, and would wait for ever.
    State* here = state_ ? state_->find() : nullptr;
    if (here == nullptr) return;
    const std::lock_guard guard{here->setting};
    here->registration.reset();
  }

 private:
  using Registration = std::stop_callback<Function>;

  struct State {
    std::recursive_mutex setting;  // Held while the function may be running inside `set`.
    std::unique_ptr<Registration> registration;
  };

  std::atomic<bool> is_set_{false};
  std::shared_ptr<PerProcess<State>> state_;  // Shared with `set`, which may outlast this object.
};

}  // namespace latchkey::detail::c
