#pragma once

#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "client/process_runtime.hpp"

namespace latchkey::detail {

/// Takes a user's thread through a client's operations, and holds the loop for a few at a time.
class OperationWalk {
 public:
  explicit OperationWalk(ProcessRuntime& runtime) : loop_{runtime.loop()} {
    loop_.run([&] { walk_.emplace(runtime.engine()); });
  }
  OperationWalk(const OperationWalk&) = delete;
  OperationWalk& operator=(const OperationWalk&) = delete;
  ~OperationWalk() {
    loop_.run([this] { walk_.reset(); });
  }

  /// Calls `visit` in the loop for the next few, or until it returns false. False at the end.
  template <class Visit>
  bool step(const Visit& visit) {
    constexpr int operations_per_step = 512;
    // The loop's mutex isn't fair: locked again at once, it would be taken before a waiter wakes.
    if (std::exchange(begun_, true)) std::this_thread::sleep_for(std::chrono::microseconds{50});
    Operation* operation = nullptr;
    loop_.run([&] {
      for (int count = 0; count < operations_per_step; ++count) {
        operation = walk_->next();
        if (operation == nullptr || !visit(*operation)) return;
      }
    });
    return operation != nullptr;
  }

 private:
  Loop& loop_;
  std::optional<Engine::Walk> walk_;
  bool begun_ = false;
};

}  // namespace latchkey::detail
