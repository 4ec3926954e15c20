#include <optional>

#include <latchkey/detail/lock/lease.hpp>

#include "client/call.hpp"
#include "platform/os.hpp"

namespace latchkey::detail {
namespace {

/// How one hold has ended, and who must hear of it.
struct Ending {
  /// In the loop. True if there is a release to send.
  bool close(Time now) {
    if (lease) closing = lease->close();
    time = now;
    return closing != Lease::Closing::closed_before;
  }

  [[nodiscard]] ReleaseResult result() const {
    if (closing == Lease::Closing::closed_before) return ReleaseResult::not_held;
    if (closing == Lease::Closing::lost) return ReleaseResult::lost;
    if (std::holds_alternative<Fault>(answer)) return ReleaseResult::unknown;
    return std::get<bool>(answer) || lease->policy().revocable ? ReleaseResult::released
                                                               : ReleaseResult::lost;
  }

  /// None if the lease was lost before the release, since it raised `lost` then.
  [[nodiscard]] std::optional<Event> event(const ClientOptions& options) const {
    if (!options.on_event || closing != Lease::Closing::held || lease->policy().silent)
      return std::nullopt;
    if (const Fault* fault = std::get_if<Fault>(&answer)) {
      return lease->event(Event::Kind::release_failed, "cannot confirm the release of",
                          fault->cause, time);
    }
    if (result() == ReleaseResult::released)
      return lease->event(Event::Kind::released, {}, {}, time);
    return lease->event(Event::Kind::lost, "lost", "the store no longer had it at the release",
                        time);
  }

  /// For standard error, if it was lost and its holder has no other way to hear of that.
  [[nodiscard]] std::optional<std::string> warning() const {
    if (result() != ReleaseResult::lost || !lease->unheeded()) return std::nullopt;
    if (lease->policy().silent || lease->policy().revocable) return std::nullopt;
    constexpr std::string_view why =
        "its holder never noticed, and may have worked beside another; check held() or lost(), "
        "or set on_event";
    return "latchkey: " + lease->event(Event::Kind::lost, "lost", why, time).message + '\n';
  }

  /// For a caller that has gone on.
  void report_in_loop(ProcessRuntime& runtime) const {
    if (auto line = warning())
      runtime.tell_of_loss([line = std::move(*line)] { write_to_stderr(line); });
    std::optional<Event> news = event(*runtime.options());
    if (!news) return;
    if (news->kind != Event::Kind::lost) return runtime.engine().report(std::move(*news));
    runtime.tell_of_loss(
        [options = runtime.options(), news = std::move(*news)] { call_listener(*options, news); });
  }

  LeasePtr lease;
  Lease::Closing closing = Lease::Closing::closed_before;
  Time time{};
  Result<bool> answer = {};
};

class ReleaseCall final : public Call {
 public:
  ReleaseCall(ClientState& client, LeasePtr lease,
              std::unique_ptr<ReleaseHandler> handler = nullptr)
      : Call{client}, ending_{std::move(lease)}, handler_{std::move(handler)} {}

  ReleaseResult finish() {
    if (const auto event = ending_.event(client_->options())) client_->emit(*event);
    if (const auto warning = handler_ ? std::nullopt : ending_.warning()) write_to_stderr(*warning);
    return ending_.result();
  }

 private:
  void start() override {
    if (!ending_.close(runtime_.loop().now())) return end();
    ending_.lease->release(ending_.time + engine_.timeout(), [this](Result<bool> answer) {
      ending_.answer = std::move(answer);
      end();
    });
  }

  void deliver() override {
    const ReleaseResult result = finish();
    if (handler_) (*handler_)(result);
  }

  Ending ending_;
  std::unique_ptr<ReleaseHandler> handler_;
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

// Unlike a Call, it needs no callback thread unless there is something to report.
void ClientState::release_in_background(const LeasePtr& lease) noexcept try {
  if (lease->closed()) return;
  if (ProcessRuntime::exiting()) return static_cast<void>(release(lease));
  // If this Lock is the client's last owner, its destructor would block until the release ends. An
  // asynchronous call keeps the client alive instead.
  if (weak_from_this().use_count() == 1) return async_release(lease, nullptr);
  ProcessRuntime& here = runtime();
  here.loop().run_unhurried([&] {
    Ending ending{lease};
    if (!ending.close(here.loop().now())) return;
    lease->release(
        ending.time + here.engine().timeout(),
        [&here, ending](Result<bool> answer) mutable {
          ending.answer = std::move(answer);
          ending.report_in_loop(here);
        },
        Release::Caller::has_gone_on);
  });
} catch (const std::exception&) {
  release(lease);
}

}  // namespace latchkey::detail
