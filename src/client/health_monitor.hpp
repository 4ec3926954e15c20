#pragma once

#include <chrono>
#include <optional>

#include <latchkey/detail/lock/query.hpp>
#include <latchkey/health.hpp>

namespace latchkey::detail {

/// Keeps the answer of `Client::health`. Only in the loop.
///
/// A service that isn't ready gets no work, so no call of its own would show that the store is
/// back. That is why it pings while someone asks.
class HealthMonitor {
 public:
  explicit HealthMonitor(Engine& engine) : engine_{engine} {}

  /// A ping has ended, with this fault or none.
  void note_ping(const Fault* fault) {
    fault_ = fault != nullptr ? std::optional{*fault} : std::nullopt;
  }

  /// Only a grant shows that locks work: "busy" may have taken no write. A fault that concerns only
  /// one lock or one command is ignored.
  void note_acquisition(bool granted, const Fault* fault) {
    if (granted) fault_.reset();
    if (fault == nullptr) return;
    if (fault->code == Errc::unavailable || fault->reason == Reason::full ||
        (fault->code == Errc::denied && fault->reason == Reason::other)) {
      fault_ = *fault;
    }
  }

  Health read() {
    const Time now = engine_.scheduler().now();
    wanted_until_ = now + std::chrono::minutes{5};
    if (!std::exchange(pinging_, true)) timer_.set(now);
    if (!fault_) return {};
    return {make_error_code(fault_->code),
            "cannot use " + engine_.backend().address() + ": " + fault_->cause};
  }

 private:
  void ping() {
    const auto send = [this](Done<bool> done) { engine_.backend().ping(std::move(done)); };
    const auto done = [this](const Result<bool>& result) {
      note_ping(std::get_if<Fault>(&result));
      const Time now = engine_.scheduler().now();
      pinging_ = now < wanted_until_;
      if (pinging_) timer_.set(now + std::chrono::seconds{1});
    };
    engine_.make<Query<bool>>(send, engine_.scheduler().now() + engine_.timeout(), done)->start();
  }

  Engine& engine_;
  std::optional<Fault> fault_ = outage("it has not been reached yet");
  bool pinging_ = false;
  Time wanted_until_{};
  Timer timer_{engine_.scheduler(), [this] { ping(); }};
};

}  // namespace latchkey::detail
