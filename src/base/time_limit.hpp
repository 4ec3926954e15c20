#pragma once

#include <memory>
#include <utility>

#include <latchkey/detail/base/fault.hpp>
#include <latchkey/detail/base/scheduler.hpp>

namespace latchkey::detail {

/// Wraps a request's `done`, so that it gets `late` at `deadline` unless the request has ended.
template <class T>
Done<T> time_limited(Scheduler& scheduler, Time deadline, Fault late, Done<T> done) {
  struct Limit {
    Limit(Scheduler& clock, Fault fault, Done<T> then)
        : done{std::move(then)}, timer{clock, [this, fault = std::move(fault)] { end(fault); }} {}

    void end(Result<T>&& result) {
      timer.cancel();
      if (done) std::exchange(done, nullptr)(std::move(result));
    }

    Done<T> done;
    Timer timer;
  };
  const auto limit = std::make_shared<Limit>(scheduler, std::move(late), std::move(done));
  limit->timer.set(deadline);
  return [limit](Result<T>&& result) { limit->end(std::move(result)); };
}

}  // namespace latchkey::detail
