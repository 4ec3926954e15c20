// The calls that begin, keep and end a hold, as they cross from a user's thread into the loop.
#include <optional>

#include <latchkey/detail/acquisition.hpp>
#include <latchkey/detail/extension.hpp>

#include "platform/os.hpp"
#include "runtime/process_runtime.hpp"

namespace latchkey::detail {
namespace {

/// `start` runs in the loop and leads to `end`. The result is then read outside the loop: by the
/// blocked caller, or in `deliver` on a callback thread.
class Call {
 public:
  explicit Call(ClientState& client) : client_{client.shared_from_this()} {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  void run_blocking() {
    runtime_.run_until(completion_, [this] { start(); });
  }

  /// Returns at once. The call is destroyed on the callback thread.
  static void run_async(std::unique_ptr<Call> call) {
    call->async_ = true;
    const auto client = call->client_;  // The call may be gone before `run` returns.
    call->runtime_.loop().need_background();
    call->runtime_.loop().run([&call] { call.release()->start(); });
  }

 protected:
  virtual void start() = 0;
  virtual void deliver() = 0;

  void end() {
    if (!async_) return runtime_.loop().raise(completion_);
    runtime_.callbacks().post([this] {
      const std::unique_ptr<Call> self{this};
      try {
        deliver();
      } catch (const std::exception& error) {
        client_->emit({.kind = Event::Kind::callback_threw, .message = printable(error.what())});
      } catch (...) {
        client_->emit({.kind = Event::Kind::callback_threw, .message = "not a std::exception"});
      }
    });
  }

  const std::shared_ptr<ClientState> client_;
  ProcessRuntime& runtime_ = client_->runtime();
  Engine& engine_ = runtime_.engine();

 private:
  Completion completion_;
  bool async_ = false;
};

class AcquireCall final : public Call {
 public:
  AcquireCall(ClientState& client, AcquireRequest request, std::stop_token stop,
              std::unique_ptr<AcquireHandler> handler = nullptr)
      : Call{client}, request_{std::move(request)}, handler_{std::move(handler)} {
    engine_.backend().validate(request_.mode, request_.keys.size());
    runtime_.loop().need_background();  // It renews the lease, and hears of a broken connection.
    if (!handler_) request_.policy.thread = this_thread_number();
    if (!counted_.fits) {
      throw client.error("cannot acquire", request_.keys.front(),
                         outage("this client has " + std::to_string(max_calls) +
                                " calls waiting already, which is its limit"));
    }
    if (client.options().on_event) began_ = Clock::now();
    if (stop.stop_possible()) on_stop_.emplace(std::move(stop), Cancel{this});
  }

  LeasePtr finish(bool must_hold) {
    on_stop_.reset();
    if (LeasePtr* lease = std::get_if<LeasePtr>(&result_)) {
      emit(*lease ? Event::Kind::acquired : Event::Kind::busy);
      return std::move(*lease);
    }
    const Fault& fault = std::get<Fault>(result_);
    const Error error = client_->error("cannot acquire", request_.keys.front(), fault);
    const bool cancelled = fault.code == Errc::cancelled;
    cancelled ? emit(Event::Kind::busy) : emit(Event::Kind::acquire_failed, error.what());
    if (cancelled && !must_hold) return nullptr;
    throw Error{error};
  }

 private:
  /// Counts the call against `max_calls` for as long as it lives.
  struct Counted {
    std::atomic<std::ptrdiff_t>& room;
    bool fits = room.fetch_sub(1, std::memory_order_relaxed) > 0;

    ~Counted() { room.fetch_add(1, std::memory_order_relaxed); }
  };

  struct Cancel {
    AcquireCall* call;
    unsigned generation = fork_generation();

    void operator()() const {
      if (generation != fork_generation()) return;
      call->runtime_.loop().run([this] {
        call->cancelled_ = true;
        if (call->running_ != nullptr) call->running_->cancel();
      });
    }
  };

  void start() override {
    const auto done = [this](Result<LeasePtr> result) {
      running_ = nullptr;
      result_ = std::move(result);
      end();
    };
    if (cancelled_) return done(cancellation());
    running_ = engine_.make<Acquisition>(request_, done).get();
    running_->start(std::move(token_));
  }

  void deliver() override {
    std::exception_ptr error;
    LeasePtr lease;
    try {
      lease = finish(false);
    } catch (...) {
      error = std::current_exception();
    }
    (*handler_)(std::move(error), std::move(lease));
  }

  void emit(Event::Kind kind, const char* message = "") const {
    if (!client_->options().on_event || request_.policy.silent) return;
    client_->emit({.kind = kind,
                   .name = std::string{name_of(client_->options(), request_.keys.front())},
                   .message = message,
                   .waited = Clock::now() - began_});
  }

  Counted counted_{runtime_.room_for_calls()};
  AcquireRequest request_;
  std::unique_ptr<AcquireHandler> handler_;
  // Made outside the loop, since it takes a system call.
  std::string token_ = make_token(client_->options());
  Time began_{};
  Acquisition* running_ = nullptr;
  bool cancelled_ = false;
  Result<LeasePtr> result_;
  std::optional<std::stop_callback<Cancel>> on_stop_;
};

class ReleaseCall final : public Call {
 public:
  ReleaseCall(ClientState& client, LeasePtr lease,
              std::unique_ptr<ReleaseHandler> handler = nullptr)
      : Call{client}, lease_{std::move(lease)}, handler_{std::move(handler)} {}

  ReleaseResult finish() {
    if (closing_ == Lease::Closing::closed_before) return ReleaseResult::not_held;
    if (closing_ == Lease::Closing::lost) return loss();  // The lease has raised the event.
    if (const Fault* fault = std::get_if<Fault>(&result_)) {
      emit(Event::Kind::release_failed, "cannot confirm the release of", fault->cause);
      return ReleaseResult::unknown;
    }
    if (std::get<bool>(result_)) {
      emit(Event::Kind::released, {}, {});
      return ReleaseResult::released;
    }
    emit(Event::Kind::lost, "lost", "the store no longer had it at the release");
    return loss();
  }

 private:
  [[nodiscard]] ReleaseResult loss() const {
    if (!handler_ && lease_->unheeded() && !lease_->silent()) {
      const Event event = lease_->event(
          Event::Kind::lost, "lost",
          "its holder never noticed, and may have worked beside another; check held() or lost(), "
          "or set on_event",
          ended_);
      write_to_stderr("latchkey: " + event.message + '\n');
    }
    return ReleaseResult::lost;
  }

  void start() override {
    if (lease_) closing_ = lease_->close();
    if (closing_ == Lease::Closing::closed_before) return end();
    ended_ = Clock::now();
    lease_->release(ended_ + engine_.timeout(), [this](Result<bool> result) {
      result_ = std::move(result);
      end();
    });
  }

  void deliver() override {
    const ReleaseResult result = finish();
    if (handler_) (*handler_)(result);
  }

  void emit(Event::Kind kind, std::string_view action, std::string_view why) const {
    if (!client_->options().on_event || lease_->silent()) return;
    client_->emit(lease_->event(kind, action, why, ended_));
  }

  LeasePtr lease_;
  std::unique_ptr<ReleaseHandler> handler_;
  Lease::Closing closing_ = Lease::Closing::closed_before;
  Time ended_{};
  Result<bool> result_;
};

class ExtendCall final : public Call {
 public:
  ExtendCall(ClientState& client, LeasePtr lease, Millis ttl,
             std::unique_ptr<ExtendHandler> handler = nullptr)
      : Call{client}, lease_{std::move(lease)}, ttl_{ttl}, handler_{std::move(handler)} {
    if (lease_) check_duration("the TTL", name_of(client.options(), key()), ttl);
  }

  /// Whether the lease is held. Throws if it is, and the store hasn't confirmed the extension.
  bool finish() {
    if (!lease_ || remaining_of(*lease_) == Duration::zero()) return false;
    if (const Fault* fault = std::get_if<Fault>(&result_)) {
      throw client_->error("cannot extend", key(), *fault);
    }
    return true;
  }

 private:
  [[nodiscard]] const std::string& key() const { return lease_->grants().front().claim->key; }

  void start() override {
    if (!lease_) return end();
    const auto done = [this](Result<bool> result) {
      result_ = std::move(result);
      end();
    };
    engine_.make<Extension>(*lease_, ttl_, done)->start();
  }

  void deliver() override {
    std::exception_ptr error;
    bool held = false;
    try {
      held = finish();
    } catch (...) {
      error = std::current_exception();
    }
    (*handler_)(std::move(error), held);
  }

  LeasePtr lease_;
  Millis ttl_;
  std::unique_ptr<ExtendHandler> handler_;
  Result<bool> result_;
};

}  // namespace

Duration remaining_of(const Lease& lease) noexcept {
  const Duration remaining = lease.remaining();
  if (remaining == Duration::zero()) lease.note_asked();
  return remaining;
}

bool was_lost(const Lease& lease) noexcept {
  return lease.was_lost();
}

void note_asked(const Lease& lease) noexcept {
  lease.note_asked();
}

const std::vector<Grant>& grants_of(const Lease& lease) noexcept {
  return lease.grants();
}

LeasePtr ClientState::acquire(AcquireRequest request, std::stop_token stop, bool must_hold) {
  AcquireCall call{*this, std::move(request), std::move(stop)};
  call.run_blocking();
  return call.finish(must_hold);
}

void ClientState::async_acquire(AcquireRequest request, std::stop_token stop,
                                std::unique_ptr<AcquireHandler> done) {
  Call::run_async(
      std::make_unique<AcquireCall>(*this, std::move(request), std::move(stop), std::move(done)));
}

ReleaseResult ClientState::release(const LeasePtr& lease) noexcept try {
  if (lease->closed()) return ReleaseResult::not_held;
  ReleaseCall call{*this, lease};
  call.run_blocking();
  return call.finish();
} catch (const std::exception&) {
  return ReleaseResult::unknown;
}

void ClientState::async_release(LeasePtr lease, std::unique_ptr<ReleaseHandler> done) {
  Call::run_async(std::make_unique<ReleaseCall>(*this, std::move(lease), std::move(done)));
}

void ClientState::release_in_background(const LeasePtr& lease) noexcept try {
  if (!lease->closed()) async_release(lease, nullptr);
} catch (const std::exception&) {
  release(lease);
}

bool ClientState::extend(LeasePtr lease, Millis ttl) {
  ExtendCall call{*this, std::move(lease), ttl};
  call.run_blocking();
  return call.finish();
}

void ClientState::async_extend(LeasePtr lease, Millis ttl, std::unique_ptr<ExtendHandler> done) {
  Call::run_async(std::make_unique<ExtendCall>(*this, std::move(lease), ttl, std::move(done)));
}

void ClientState::abandon(Lease& lease, std::string_view why) noexcept {
  ProcessRuntime& here = runtime();
  here.loop().run([&] {
    lease.stop_renewing();
    here.engine().report(lease.event(Event::Kind::misuse, "stopped renewing", why, Clock::now()));
  });
}

std::stop_token ClientState::watch(Lease* lease) {
  std::optional<std::stop_token> token;
  if (lease != nullptr) runtime().loop().run([&] { token = lease->watch(); });
  if (token) return *token;
  std::stop_source fired;
  fired.request_stop();
  return fired.get_token();
}

void ClientState::leave_to_expire(Lease& lease) {
  runtime().loop().run([&lease] { lease.leave_to_expire(); });
}

Result<bool> ClientState::remove_marker(Lease& lease) {
  ProcessRuntime& here = runtime();
  Result<bool> result;
  Completion completion;
  here.run_until(completion, [&] {
    lease.close();
    lease.release(Clock::now() + here.engine().timeout(), [&](Result<bool> answer) {
      result = std::move(answer);
      here.loop().raise(completion);
    });
  });
  return result;
}

}  // namespace latchkey::detail
