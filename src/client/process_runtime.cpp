#include "client/process_runtime.hpp"

#include <cstdlib>
#include <mutex>
#include <optional>

#include <latchkey/detail/base/thread.hpp>

namespace latchkey::detail {

void call_listener(const ClientOptions& options, const Event& event) noexcept {
  const DeferCancellation deferred;
  try {
    if (options.on_event) options.on_event(event);
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nobody left to tell.
  }
}

/// The runtimes of one process, so that `exit` can give their releases a chance. Never freed.
struct ProcessRuntime::Registry {
  static Registry& of_this_process() {
    static std::atomic<Registry*> current{nullptr};
    Registry* found = current.load();
    if (found != nullptr && found->generation == fork_generation()) return *found;
    auto fresh = std::make_unique<Registry>();
    fresh->ancestors = found;
    if (!current.compare_exchange_strong(found, fresh.get())) return *found;
    if (found == nullptr) std::atexit(at_exit);  // NOLINT(cert-err33-c): nothing to do if it fails.
    return *fresh.release();
  }

  static void at_exit() {
    Registry& registry = of_this_process();
    registry.exiting = true;
    const Time began = Clock::now();
    const std::lock_guard guard{registry.mutex};
    for (auto* each : registry.runtimes) {
      const Duration left = timeout_of(*each->options_) - (Clock::now() - began);
      each->finish_cleanups(each->loop_->now() + left);
    }
  }

  unsigned generation = fork_generation();
  Registry* ancestors = nullptr;  // Keeps what a fork left behind reachable, for leak checkers.
  std::atomic<bool> exiting{false};
  std::mutex mutex;
  std::vector<ProcessRuntime*> runtimes;
};

ProcessRuntime::ProcessRuntime(std::shared_ptr<const ClientOptions> options,
                               const StoreFactory& factory)
    : options_{std::move(options)} {
  Registry& registry = Registry::of_this_process();
  store_ = factory(*loop_, engine_, *options_);
  engine_.attach(store_.backend);
  const std::lock_guard guard{registry.mutex};
  registry.runtimes.push_back(this);
}

ProcessRuntime::~ProcessRuntime() {
  drain();
  {
    Registry& registry = Registry::of_this_process();
    const std::lock_guard guard{registry.mutex};
    std::erase(registry.runtimes, this);
  }
  loop_->stop();
}

void ProcessRuntime::run_until(Completion& completion, FunctionRef step) {
  std::vector<Event> events;
  loop_->run_until(completion, step, [&] { events = take_events(); });
  for (const Event& event : events) call_listener(*options_, event);
}

void ProcessRuntime::drain() noexcept {
  const DeferCancellation deferred;
  const Time deadline = loop_->now() + timeout_of(*options_);
  finish_cleanups(deadline);
  finish_callbacks(deadline);
}

void ProcessRuntime::finish_callbacks(Time deadline) noexcept {
  const DeferCancellation deferred;
  Completion at_once{.raised = true};
  run_until(at_once, [] {});  // Delivers the events that are left.
  losses_.wait_until_idle(deadline);
  callbacks_.wait_until_idle(deadline);
}

void ProcessRuntime::finish_cleanups(Time deadline) {
  Completion completion;
  std::optional<Timer> timer;
  const auto look = [&] {
    // Shutting down waits in several steps, but only once for the same clean-up.
    const bool pending =
        loop_->pending_cleanups() > 0 && loop_->cleanups_begun() > cleanups_waited_for_;
    if (pending && loop_->now() < deadline) return timer->set(loop_->now() + Millis{1});
    cleanups_waited_for_ = loop_->cleanups_begun();
    loop_->raise(completion);
  };
  timer.emplace(*loop_, look);
  loop_->run_until(completion, look, [] {});
}

// A leading caller that returns within 20 ms delivers the events itself, so that a warning alone
// starts no thread. Otherwise they go to a callback thread.
void ProcessRuntime::report(Event event) {
  if (!options_->on_event) return;
  events_.push_back(std::move(event));
  if (events_timer_.at() != never) return;
  events_timer_.set(loop_->now() + (loop_->caller_leads() ? Millis{20} : Millis::zero()));
}

std::vector<Event> ProcessRuntime::take_events() {
  events_timer_.cancel();
  return std::exchange(events_, {});
}

void ProcessRuntime::post_events() {
  // A listener that can't keep up misses warnings. Losses are bounded by the locks that were held.
  constexpr std::size_t max_backlog = 100'000;
  for (Event& each : take_events()) {
    if (each.kind != Event::Kind::lost && callbacks_.backlog() >= max_backlog) continue;
    callbacks_.post([to = options_, event = std::move(each)] { call_listener(*to, event); });
  }
}

void ProcessRuntime::tell_of_loss(std::function<void()> tell) {
  loop_->begin_cleanup();
  losses_.post([loop = loop_, tell = std::move(tell)] {
    tell();
    loop->run([&loop] { loop->end_cleanup(); });
  });
}

bool ProcessRuntime::exiting() {
  return Registry::of_this_process().exiting;
}

void ProcessRuntime::announce_loss(std::stop_source source) {
  losses_.post([source = std::move(source)]() mutable { source.request_stop(); });
}

}  // namespace latchkey::detail
