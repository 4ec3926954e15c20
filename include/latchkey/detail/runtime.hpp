#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include <latchkey/detail/engine.hpp>
#include <latchkey/detail/query.hpp>
#include <latchkey/options.hpp>

namespace latchkey::detail {

/// A borrowed `void()` callable.
class FunctionRef {
 public:
  template <class F>
  FunctionRef(const F& step)
      : object_{&step}, call_{[](const void* f) { (*static_cast<const F*>(f))(); }} {}
  void operator()() const { call_(object_); }

 private:
  const void* object_;
  void (*call_)(const void*);
};

struct Follower;

/// What a blocked call waits for.
struct Completion {
  bool raised = false;
  Follower* sleeper = nullptr;
};

/// One client's engine in one process, with the threads and sockets that drive it. Code that
/// touches the engine runs "in the loop": inside a step, or in a callback that a step set up. It
/// holds the loop's mutex, so it never blocks, and never runs or destroys anything of the user's.
class Runtime {
 public:
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  [[nodiscard]] virtual Engine& engine() = 0;

  /// Runs `step` in the loop. Whatever it starts goes on in the background.
  virtual void run(FunctionRef step) = 0;
  /// Runs `step` in the loop and blocks until `signal` is raised, doing the I/O itself if no other
  /// thread is.
  virtual void run_until(Completion& signal, FunctionRef step) = 0;
  /// Makes sure of the background thread before something depends on it. Throws if there is none.
  virtual void need_background() = 0;
  /// Gives releases and callbacks that are under way a bounded time to finish.
  virtual void settle() noexcept = 0;

  /// In the loop.
  virtual void raise(Completion& signal) = 0;
  /// In the loop: has a callback thread run `task`.
  virtual void post(std::function<void()> task) = 0;

 protected:
  Runtime() = default;
};

class Loop;
using BackendFactory =
    std::function<std::unique_ptr<Backend>(Loop&, Listener&, const ClientOptions&)>;

/// What a Client's copies and its Locks share.
class ClientState {
 public:
  /// Checks the options. The factory runs now, and again in each forked child that uses the client.
  ClientState(ClientOptions options, BackendFactory factory);
  ClientState(const ClientState&) = delete;
  ClientState& operator=(const ClientState&) = delete;
  ~ClientState();

  [[nodiscard]] const ClientOptions& options() const { return *options_; }

  /// This process's runtime. An ancestor's is never touched again: its threads are gone, its mutex
  /// may be held, and its sockets are the ancestor's.
  Runtime& runtime();
  /// As `Runtime::settle`, if this process has used the client.
  void settle() noexcept;

  /// Tells the listener, on this thread. Not in the loop.
  void emit(const Event& event) const noexcept;

  /// Blocks on one request, with retries.
  template <class T>
  Result<T> try_ask(typename Query<T>::Send send) {
    Runtime& driver = runtime();
    std::optional<Result<T>> result;
    Completion signal;
    driver.run_until(signal, [&] {
      const auto done = [&](Result<T> answer) {
        result = std::move(answer);
        driver.raise(signal);
      };
      driver.engine().make<Query<T>>(std::move(send), done)->start();
    });
    return std::move(*result);
  }

  /// The same, but a fault is thrown. `action` reads like "cannot inspect".
  template <class T>
  T ask(std::string_view action, std::string_view key, typename Query<T>::Send send) {
    Result<T> result = try_ask<T>(std::move(send));
    if (const Fault* fault = std::get_if<Fault>(&result)) throw error(action, key, *fault);
    return std::move(std::get<T>(result));
  }

  Error error(std::string_view action, std::string_view key, const Fault& fault) {
    return {fault.code, runtime().engine().subject(action, key) + ": " + fault.cause};
  }

  Backend& backend() { return runtime().engine().backend(); }

 private:
  class Process;

  std::shared_ptr<const ClientOptions> options_;
  BackendFactory factory_;
  std::atomic<Process*> process_;
};

}  // namespace latchkey::detail
