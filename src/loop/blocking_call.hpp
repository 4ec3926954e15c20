#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <latchkey/detail/base/fault.hpp>

#include "loop/loop.hpp"

namespace latchkey::detail {

/// Runs a function that may block, such as a DNS lookup, on a short-lived thread. Runs never
/// overlap: whoever asks during one shares its result. So the function may keep state, and one that
/// hangs costs one thread. It must live until the loop stops.
template <class T>
class BlockingCall {
 public:
  using Work = std::function<Result<T>()>;

  BlockingCall(Loop& loop, Work work)
      : loop_{loop}, work_{std::make_shared<Work>(std::move(work))} {}

  [[nodiscard]] bool running() const { return !waiting_.empty(); }

  /// `done` is called later, from the loop.
  void run(Done<T> done) {
    waiting_.push_back(std::move(done));
    if (waiting_.size() > 1) return;
    const auto result = std::make_shared<Result<T>>(outage("cannot start a thread"));
    const auto deliver = [this, result] {
      for (const Done<T>& each : std::exchange(waiting_, {})) each(*result);
    };
    if (!loop_.offload([work = work_, result] { *result = (*work)(); }, deliver)) {
      loop_.defer(deliver);
    }
  }

 private:
  Loop& loop_;
  std::shared_ptr<Work> work_;
  std::vector<Done<T>> waiting_;
};

}  // namespace latchkey::detail
