#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include <latchkey/detail/acquisition.hpp>
#include <latchkey/detail/runtime.hpp>
#include <latchkey/release_result.hpp>

// The two calls that begin and end a hold, as they cross from a user's thread into the loop and
// back. Blocking and asynchronous callers differ only in how they wait for `ready`.
namespace latchkey::detail {

class AcquireCall {
 public:
  AcquireCall(std::shared_ptr<ClientState> core, AcquireRequest order)
      : core_{std::move(core)}, runtime_{core_->runtime()}, order_{std::move(order)} {
    runtime_.engine().backend().validate(order_.mode, order_.keys.size());
    // With replicas, the background thread hears of a broken connection and has the lease checked.
    if (order_.terms.watchdog || order_.mode.replicas > 0) runtime_.need_background();
    if (core_->options().on_event) began_ = Clock::now();
  }

  [[nodiscard]] const std::shared_ptr<ClientState>& core() const { return core_; }
  [[nodiscard]] Runtime& runtime() const { return runtime_; }

  /// Before `start`, outside the loop.
  void cancel_on(std::stop_token stop) {
    if (stop.stop_possible()) on_stop_.emplace(std::move(stop), Cancel{this});
  }

  /// In the loop, where `ready` runs too.
  void start(std::function<void()> ready) {
    ready_ = std::move(ready);
    if (cancelled_) return end(Fault{Errc::cancelled, "the wait was cancelled"});
    const auto done = [this](Result<LeasePtr> result) { end(std::move(result)); };
    running_ = runtime_.engine().make<Acquisition>(order_, done).get();
    running_->start(std::move(token_));
  }

  /// After `ready`, outside the loop. Null: busy, or cancelled and not `must_hold`.
  LeasePtr finish(bool must_hold) {
    on_stop_.reset();
    const Fault* fault = std::get_if<Fault>(&result_);
    if (fault == nullptr) {
      LeasePtr lease = std::move(std::get<LeasePtr>(result_));
      emit(lease ? Event::Kind::acquired : Event::Kind::busy, {});
      return lease;
    }
    const Error error = core_->error("cannot acquire", order_.keys.front(), *fault);
    const bool cancelled = fault->code == Errc::cancelled;
    cancelled ? emit(Event::Kind::busy, {}) : emit(Event::Kind::acquire_failed, error.what());
    if (cancelled && !must_hold) return nullptr;
    throw Error{error};
  }

 private:
  struct Cancel {
    AcquireCall* call;
    unsigned generation = fork_generation();

    void operator()() const {
      if (generation != fork_generation()) return;
      call->runtime_.run([this] {
        call->cancelled_ = true;
        if (call->running_ != nullptr) call->running_->cancel();
      });
    }
  };

  void end(Result<LeasePtr> result) {
    running_ = nullptr;
    result_ = std::move(result);
    std::exchange(ready_, nullptr)();
  }

  void emit(Event::Kind kind, std::string_view message) const {
    if (!core_->options().on_event) return;
    core_->emit({.kind = kind,
                 .name = std::string{runtime_.engine().name_of(order_.keys.front())},
                 .message = std::string{message},
                 .waited = Clock::now() - began_});
  }

  std::shared_ptr<ClientState> core_;
  Runtime& runtime_;
  AcquireRequest order_;
  std::string token_ = random_uuid();
  Time began_{};
  std::function<void()> ready_;
  Acquisition* running_ = nullptr;
  bool cancelled_ = false;
  Result<LeasePtr> result_;
  std::optional<std::stop_callback<Cancel>> on_stop_;
};

class ReleaseCall {
 public:
  /// A null lease gives `not_held`.
  ReleaseCall(std::shared_ptr<ClientState> core, LeasePtr lease)
      : core_{std::move(core)}, runtime_{core_->runtime()}, lease_{std::move(lease)} {}

  [[nodiscard]] const std::shared_ptr<ClientState>& core() const { return core_; }
  [[nodiscard]] Runtime& runtime() const { return runtime_; }

  /// In the loop, where `ready` runs too.
  void start(std::function<void()> ready) {
    if (lease_) closing_ = lease_->close();
    if (closing_ == Lease::Closing::closed_before) return ready();
    ready_ = std::move(ready);
    ended_ = Clock::now();
    lease_->release(ended_ + runtime_.engine().timeout(), [this](Result<bool> result) {
      result_ = std::move(result);
      std::exchange(ready_, nullptr)();
    });
  }

  /// After `ready`, outside the loop.
  ReleaseResult finish() {
    if (closing_ == Lease::Closing::closed_before) return ReleaseResult::not_held;
    if (closing_ == Lease::Closing::lost) return ReleaseResult::lost;  // The lease has reported it.
    if (const Fault* fault = std::get_if<Fault>(&result_)) {
      emit(Event::Kind::release_failed, "cannot confirm the release of", fault->cause);
      return ReleaseResult::unknown;
    }
    if (std::get<bool>(result_)) {
      emit(Event::Kind::released, {}, {});
      return ReleaseResult::released;
    }
    emit(Event::Kind::lost, "lost", "the store no longer had it at the release");
    return ReleaseResult::lost;
  }

 private:
  void emit(Event::Kind kind, std::string_view action, std::string_view why) const {
    if (!core_->options().on_event) return;
    const Engine& engine = runtime_.engine();
    const std::string& key = lease_->grants().front().claim->key;
    core_->emit(
        {.kind = kind,
         .name = std::string{engine.name_of(key)},
         .message = action.empty() ? "" : engine.subject(action, key).append(": ").append(why),
         .held = ended_ - lease_->since()});
  }

  std::shared_ptr<ClientState> core_;
  Runtime& runtime_;
  LeasePtr lease_;
  std::function<void()> ready_;
  Lease::Closing closing_ = Lease::Closing::closed_before;
  Time ended_{};
  Result<bool> result_;
};

/// Runs a call on this thread's time.
template <class Call>
void block_on(Call& call) {
  Runtime& runtime = call.runtime();
  Completion signal;
  runtime.run_until(signal, [&] { call.start([&runtime, &signal] { runtime.raise(signal); }); });
}

/// A call and what is to happen after it, on a callback thread.
template <class Call, class Then>
struct AsyncCall {
  template <class... Args>
  explicit AsyncCall(Then after, Args&&... args)
      : call{std::forward<Args>(args)...}, then{std::move(after)} {}

  /// Returns at once. The errand is destroyed on the callback thread, outside the loop.
  static void launch(std::unique_ptr<AsyncCall> errand) {
    Runtime& runtime = errand->call.runtime();
    runtime.need_background();
    const std::shared_ptr<ClientState> keep =
        errand->call.core();  // It may be over before run returns.
    runtime.run([&errand] {
      AsyncCall* self = errand.release();
      self->call.start([self] {
        self->call.runtime().post([self] {
          std::unique_ptr<AsyncCall> {
            self
            } -> complete();
        });
      });
    });
  }

  void complete() noexcept {
    try {
      then(call);
    } catch (const std::exception& error) {
      call.core()->emit({.kind = Event::Kind::callback_threw, .message = printable(error.what())});
    } catch (...) {
      call.core()->emit({.kind = Event::Kind::callback_threw, .message = "not a std::exception"});
    }
  }

  Call call;
  Then then;
};

}  // namespace latchkey::detail
