#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <vector>

#include <latchkey/detail/request.hpp>
#include <latchkey/detail/runtime.hpp>

#include "runtime/callback_pool.hpp"
#include "runtime/loop.hpp"

namespace latchkey::detail {
namespace {

void tell(const ClientOptions& options, const Event& event) noexcept {
  try {
    if (options.on_event) options.on_event(event);
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nobody left to tell.
  }
}

ClientOptions checked(ClientOptions options) {
  const auto require = [](bool condition, const char* why) {
    if (!condition) reject(std::string{"bad ClientOptions: "} + why);
  };
  require(options.timeout > Millis::zero(), "timeout must be positive");
  require(options.spin >= Duration::zero(), "spin is negative");
  require(options.long_hold >= Millis::zero(), "long_hold is negative");
  require(options.restart_grace >= Millis::zero() && options.restart_grace <= max_ttl,
          "restart_grace must be from 0 to 365 days");
  require(options.prefix.size() <= max_name_size, "prefix is longer than 64 KiB");
  options.timeout = std::chrono::floor<Millis>(clamped(options.timeout));
  options.spin = clamped(options.spin);
  return options;
}

}  // namespace

/// The Runtime: a loop, an engine, and the threads for user code.
class ClientState::Process final : public Runtime, private EventSink {
 public:
  Process(std::shared_ptr<const ClientOptions> options, const BackendFactory& factory)
      : options_{std::move(options)} {
    engine_.attach(factory(*loop_, engine_, *options_));
    const std::lock_guard guard{roll_.mutex};
    roll_.members.push_back(this);
  }

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  ~Process() override {
    settle();
    {
      const std::lock_guard guard{roll_.mutex};
      std::erase(roll_.members, this);
    }
    loop_->stop();
  }

  [[nodiscard]] bool inherited() const { return roll_.generation != fork_generation(); }

  Engine& engine() override { return engine_; }
  void need_background() override { loop_->need_background(); }
  void raise(Completion& signal) override { loop_->raise(signal); }
  void post(std::function<void()> task) override { callbacks_.post(std::move(task)); }
  void run(FunctionRef step) override { loop_->run(step); }

  void run_until(Completion& signal, FunctionRef step) override {
    std::vector<Event> events;
    loop_->run_until(signal, step, [&] { events = take_events(); });
    for (const Event& event : events) tell(*options_, event);
  }

  void settle() noexcept override {
    const Time deadline = Clock::now() + options_->timeout;
    finish_releases(deadline);
    Completion at_once{.raised = true};
    run_until(at_once, [] {});  // Takes the events along.
    losses_.wait_until_idle(deadline);
    callbacks_.wait_until_idle(deadline);
  }

 private:
  /// The runtimes of one process, so that `exit` can give their releases a chance. Never freed.
  struct Roll {
    unsigned generation = fork_generation();
    Roll* ancestors = nullptr;  // Keeps what a fork left behind reachable, for leak checkers.
    std::mutex mutex;
    std::vector<Process*> members;
  };

  static Roll& this_process() {
    static std::atomic<Roll*> current{nullptr};
    Roll* roll = current.load();
    if (roll != nullptr && roll->generation == fork_generation()) return *roll;
    auto fresh = std::make_unique<Roll>();
    fresh->ancestors = roll;
    if (!current.compare_exchange_strong(roll, fresh.get())) return *roll;
    if (roll == nullptr) std::atexit(at_exit);  // NOLINT(cert-err33-c): nothing to do if it fails.
    return *fresh.release();
  }

  static void at_exit() {
    Roll& roll = this_process();
    const Time began = Clock::now();
    const std::lock_guard guard{roll.mutex};
    for (Process* process : roll.members)
      process->finish_releases(began + process->options_->timeout);
  }

  void finish_releases(Time deadline) {
    Completion signal;
    std::optional<Timer> timer;
    const auto look = [&] {
      // Releases that have had one chance don't hold up each later step of shutting down.
      const bool pending = engine_.loose_ends() > 0 && engine_.loose_ends_begun() > given_a_chance_;
      if (pending && Clock::now() < deadline) return timer->set(Clock::now() + Millis{1});
      given_a_chance_ = engine_.loose_ends_begun();
      loop_->raise(signal);
    };
    timer.emplace(*loop_, look);
    loop_->run_until(signal, look, [] {});
  }

  // A leading caller that is about to return takes the events along, so that a warning alone starts
  // no thread. Otherwise they go to a callback thread.
  void report(Event event) override {
    if (!options_->on_event) return;
    events_.push_back(std::move(event));
    if (events_timer_.at() == never) {
      events_timer_.set(Clock::now() + (loop_->caller_leads() ? Millis{20} : Millis::zero()));
    }
  }

  std::vector<Event> take_events() {
    events_timer_.cancel();
    return std::exchange(events_, {});
  }

  void deliver_events_later() {
    for (Event& event : take_events()) {
      callbacks_.post([options = options_, event = std::move(event)] { tell(*options, event); });
    }
  }

  void announce_loss(std::stop_source source) override {
    losses_.post([source = std::move(source)] { source.request_stop(); });
  }

  std::shared_ptr<const ClientOptions> options_;
  Roll& roll_ = this_process();
  std::shared_ptr<Loop> loop_ = std::make_shared<Loop>(options_->spin);
  // Apart, so that no backlog of completions or events stands before news of a loss.
  CallbackPool losses_{*loop_, "latchkey-lost", {Millis{1}, 8}};
  CallbackPool callbacks_{*loop_, "latchkey-call", {Millis{50}, 1}};
  std::vector<Event> events_;
  Timer events_timer_{*loop_, [this] { deliver_events_later(); }};
  std::uint64_t given_a_chance_ = 0;
  Engine engine_{*loop_, *this, *options_};
};

ClientState::ClientState(ClientOptions options, BackendFactory factory)
    : options_{std::make_shared<const ClientOptions>(checked(std::move(options)))},
      factory_{std::move(factory)},
      process_{new Process{options_, factory_}} {}

ClientState::~ClientState() {
  if (const Process* process = process_; !process->inherited()) delete process;
}

Runtime& ClientState::runtime() {
  Process* process = process_;
  if (!process->inherited()) return *process;
  auto fresh = std::make_unique<Process>(options_, factory_);
  return process_.compare_exchange_strong(process, fresh.get()) ? *fresh.release() : *process;
}

void ClientState::settle() noexcept {
  if (Process* process = process_; !process->inherited()) process->settle();
}

void ClientState::emit(const Event& event) const noexcept {
  tell(*options_, event);
}

}  // namespace latchkey::detail
