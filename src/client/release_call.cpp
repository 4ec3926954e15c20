#include <latchkey/detail/lock/lease.hpp>

#include "client/call.hpp"
#include "platform/os.hpp"

namespace latchkey::detail {
namespace {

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
    ended_ = runtime_.loop().now();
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

}  // namespace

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

}  // namespace latchkey::detail
