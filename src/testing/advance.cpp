// Store::advance. The clocks jump from one time at which something happens to the next, as in a
// discrete-event simulation. Renewals, checks and probes are not such times, or a year would take
// millions of jumps: one long renewal before a jump stands for all that a watchdog would send.

#include <algorithm>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <latchkey/detail/base/limits.hpp>
#include <latchkey/testing.hpp>

#include "client/process_runtime.hpp"
#include "testing/state.hpp"

namespace latchkey::detail::memory {
namespace {

using Runtimes = std::span<ProcessRuntime* const>;

/// Runs `step` in all of the loops at once, so that no request is under way across a jump.
void run_in_all(Runtimes runtimes, FunctionRef step) {  // NOLINT(misc-no-recursion)
  if (runtimes.empty()) return step();
  runtimes.front()->loop().run([&] { run_in_all(runtimes.subspan(1), step); });
}

template <class Visit>
void for_each_operation(Runtimes runtimes, const Visit& visit) {
  for (ProcessRuntime* runtime : runtimes) {
    Engine::Walk walk{runtime->engine()};
    while (Operation* operation = walk.next()) visit(*operation);
  }
}

/// Does all that is due, and all that follows from it.
void settle(State& state, Runtimes runtimes) {
  const Time now = state.clock.now();
  for (bool woken = true; woken;) {
    for (ProcessRuntime* runtime : runtimes) {
      do {
        runtime->loop().run_deferred();
      } while (runtime->loop().fire_timer(now));
    }
    woken = false;
    for (ProcessRuntime* runtime : runtimes) woken |= deliver_wake_ups(runtime->engine().backend());
  }
}

/// Moves the clocks by `most`, or less if something happens before then. Returns how far.
Duration jump(State& state, Runtimes runtimes, Duration most) {
  const Time target = state.clock.now() + most;
  for_each_operation(runtimes, [&](Operation& each) { each.prepare_to_skip(target); });
  settle(state, runtimes);

  Time stop = never;
  for_each_operation(runtimes, [&](Operation& each) { stop = std::min(stop, each.skip_limit()); });
  std::unique_lock guard{state.mutex};
  stop = std::min(stop, state.locks.next_awaited_expiry());
  // Things that happen within a millisecond share a jump.
  const Duration length = std::min(most, std::max<Duration>(stop - state.clock.now(), Millis{1}));
  for (ProcessRuntime* runtime : runtimes) runtime->loop().skip(length);
  state.clock.skip(length);
  state.locks.expire_awaited();
  guard.unlock();
  settle(state, runtimes);
  return length;
}

}  // namespace
}  // namespace latchkey::detail::memory

namespace latchkey::testing {

void Store::advance(std::chrono::milliseconds duration) const {
  if (duration < duration.zero()) detail::reject("the store's clock can't go back");
  std::vector<std::shared_ptr<detail::ClientState>> clients;
  std::vector<detail::ProcessRuntime*> runtimes;
  {
    const std::lock_guard one_at_a_time{state_->advancing};
    detail::Duration left = detail::clamped(duration);
    if (state_->clock.skipped() + left >= detail::forever) {
      detail::reject("a store's clock can be advanced by less than 50 years in all");
    }
    {
      const std::lock_guard guard{state_->mutex};
      for (const auto& weak : state_->clients) {
        if (auto client = weak.lock()) clients.push_back(std::move(client));
      }
    }
    runtimes.reserve(clients.size());
    for (const auto& client : clients) runtimes.push_back(&client->runtime());
    detail::memory::run_in_all(runtimes, [&] {
      // Every other jump is short, so that retries and polls come soon after what they wait for.
      for (bool brief = true; left > detail::Duration::zero(); brief = !brief) {
        const auto most = brief ? std::min<detail::Duration>(left, detail::probe_interval) : left;
        left -= detail::memory::jump(*state_, runtimes, most);
      }
    });
  }
  for (detail::ProcessRuntime* runtime : runtimes) {
    runtime->finish_callbacks(runtime->loop().now() + runtime->engine().timeout());
  }
}

}  // namespace latchkey::testing
