#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <latchkey/detail/client/client_state.hpp>
#include <latchkey/detail/lock/engine.hpp>

#include "client/health_monitor.hpp"
#include "loop/callback_pool.hpp"
#include "loop/loop.hpp"

namespace latchkey::detail {

/// Calls `ClientOptions::on_event`, if it is set, and drops what that throws.
void call_listener(const ClientOptions& options, const Event& event) noexcept;

/// One client in one process: its loop, its engine, and the threads that run user code.
class ProcessRuntime final : private EventSink {
 public:
  ProcessRuntime(std::shared_ptr<const ClientOptions> options, const StoreFactory& factory);
  ~ProcessRuntime();

  [[nodiscard]] Loop& loop() const { return *loop_; }
  Engine& engine() { return engine_; }
  [[nodiscard]] const std::shared_ptr<const ClientOptions>& options() const { return options_; }
  HealthMonitor& health() { return health_; }
  CallbackPool& callbacks() { return callbacks_; }
  [[nodiscard]] const Store& store() const { return store_; }
  /// How many more acquisitions may begin. Any thread.
  std::atomic<std::ptrdiff_t>& room_for_calls() { return room_for_calls_; }

  /// As `Loop::run_until`, and then delivers the events that were raised while this thread led.
  void run_until(Completion& completion, FunctionRef step);
  /// In the loop: has a callback thread tell the user of a loss, which may block. `exit` waits for
  /// it.
  void tell_of_loss(std::function<void()> tell);
  /// `exit` has done its waiting, so nothing more may be left to the background. Any thread.
  static bool exiting();
  /// Gives releases and callbacks that are under way a bounded time to finish.
  void drain() noexcept;
  /// The same for callbacks alone.
  void finish_callbacks(Time deadline) noexcept;

 private:
  struct Registry;

  void finish_cleanups(Time deadline);
  void report(Event event) override;
  void announce_loss(std::stop_source source) override;
  std::vector<Event> take_events();
  void post_events();

  std::shared_ptr<const ClientOptions> options_;
  std::shared_ptr<Loop> loop_ = std::make_shared<Loop>(options_->spin);
  // Two pools, so that no backlog of completions or events delays the news of a loss.
  CallbackPool losses_{*loop_, "latchkey-lost", {Millis{1}, 8}};
  CallbackPool callbacks_{*loop_, "latchkey-call", {Millis{50}, 1}};
  std::vector<Event> events_;
  Timer events_timer_{*loop_, [this] { post_events(); }};
  std::atomic<std::ptrdiff_t> room_for_calls_{max_calls};
  std::uint64_t cleanups_waited_for_ = 0;
  Engine engine_{*loop_, *this, *options_};
  HealthMonitor health_{engine_};
  Store store_;  // Destroyed first, since it calls the machines back.
};

}  // namespace latchkey::detail
