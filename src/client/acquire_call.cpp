#include <optional>

#include <latchkey/detail/lock/acquisition.hpp>

#include "client/call.hpp"

namespace latchkey::detail {
namespace {

class AcquireCall final : public Call {
 public:
  AcquireCall(ClientState& client, AcquireArguments arguments, std::stop_token stop,
              std::unique_ptr<AcquireHandler> handler = nullptr)
      : Call{client}, arguments_{std::move(arguments)}, handler_{std::move(handler)} {
    engine_.backend().validate(arguments_.mode, arguments_.keys.size());
    runtime_.loop().need_background();  // It renews the lease, and hears of a broken connection.
    if (!handler_) arguments_.policy.thread = this_thread_number();
    if (!counted_.fits) {
      throw client.error("cannot acquire", arguments_.shown_key(),
                         outage("this client has " + std::to_string(max_calls) +
                                " calls waiting already, which is its limit"));
    }
    if (client.options().on_event) began_ = runtime_.loop().now();
    if (stop.stop_possible()) on_stop_.emplace(std::move(stop), Cancel{this});
  }

  LeasePtr finish(bool must_hold) {
    on_stop_.reset();
    if (LeasePtr* lease = std::get_if<LeasePtr>(&result_)) {
      const auto& custom = arguments_.mode.custom;
      if (!*lease && custom && custom->declined) return nullptr;  // The ordinary way follows.
      emit(*lease ? Event::Kind::acquired : Event::Kind::busy);
      return std::move(*lease);
    }
    const Fault& fault = std::get<Fault>(result_);
    const StoreError error = client_->error("cannot acquire", arguments_.shown_key(), fault);
    const bool cancelled = fault.code == Errc::cancelled;
    cancelled ? emit(Event::Kind::busy) : emit(Event::Kind::acquire_failed, error.what());
    if (cancelled && !must_hold) return nullptr;
    throw StoreError{error};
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
      const LeasePtr* lease = std::get_if<LeasePtr>(&result);
      runtime_.health().note_acquisition(lease != nullptr && *lease, std::get_if<Fault>(&result));
      result_ = std::move(result);
      end();
    };
    if (cancelled_) return done(cancellation());
    running_ = engine_.make<Acquisition>(arguments_, done).get();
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
    if (!client_->options().on_event || arguments_.policy.silent) return;
    client_->emit({.kind = kind,
                   .name = std::string{name_of(client_->options(), arguments_.shown_key())},
                   .message = message,
                   .waited = runtime_.loop().now() - began_});
  }

  Counted counted_{runtime_.room_for_calls()};
  AcquireArguments arguments_;
  std::unique_ptr<AcquireHandler> handler_;
  // Made outside the loop, since it takes a system call.
  std::string token_ = make_token(client_->options());
  Time began_{};
  Acquisition* running_ = nullptr;
  bool cancelled_ = false;
  Result<LeasePtr> result_;
  std::optional<std::stop_callback<Cancel>> on_stop_;
};

}  // namespace

LeasePtr ClientState::acquire(AcquireArguments arguments, std::stop_token stop, bool must_hold) {
  AcquireCall call{*this, std::move(arguments), std::move(stop)};
  call.run_blocking();
  return call.finish(must_hold);
}

void ClientState::async_acquire(AcquireArguments arguments, std::stop_token stop,
                                std::unique_ptr<AcquireHandler> done) {
  Call::run_async(
      std::make_unique<AcquireCall>(*this, std::move(arguments), std::move(stop), std::move(done)));
}

}  // namespace latchkey::detail
