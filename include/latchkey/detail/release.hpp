#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <latchkey/detail/all_of.hpp>
#include <latchkey/detail/engine.hpp>
#include <latchkey/detail/grant.hpp>

namespace latchkey::detail {

/// Removes one claim from the store. Whoever asked hears by `report_by`; without an answer the
/// release then goes on in the background until the lease must have run out by itself.
class Release final : public Operation {
 public:
  /// `done` may be empty. It gets true if the claim held the key until this release, false if it
  /// did not, and a fault if that is unknown.
  Release(Engine& engine, ClaimPtr claim, Time expiry, Time report_by, Done<bool> done)
      : Operation{engine},
        claim_{std::move(claim)},
        give_up_at_{expiry + engine.timeout()},
        report_by_{done ? report_by : never},
        done_{std::move(done)} {}

  void start() {
    finish_before_shutdown();
    send();
  }

 private:
  void send() {
    retry_at_ = never;
    timer_.set(report_by_);
    engine().backend().release(claim_,
                               [this](Result<bool> result) { on_result(std::move(result)); });
  }

  void on_timer() {
    const Time time = now();
    if (time >= report_by_) report(timed_out(last_fault_, engine().timeout()));
    if (time >= retry_at_) return send();
    timer_.set(std::min(retry_at_, report_by_));
  }

  void on_result(Result<bool> result) {
    if (Fault* fault = std::get_if<Fault>(&result)) return on_fault(std::move(*fault));
    engine().waiters().released(claim_->key);
    if (doubt_ && !std::get<bool>(result)) {
      result =
          outage("a reply was lost and the key is gone now; the first request probably freed it");
    }
    finish(std::move(result));
  }

  void on_fault(Fault fault) {
    doubt_ = doubt_ || fault.may_have_run;
    // A refusal such as MISCONF may pass before the lease does. A denial takes an operator.
    const bool hopeless =
        !fault.transient && fault.code != Errc::refused && fault.code != Errc::unavailable;
    if (hopeless || (!done_ && now() >= give_up_at_)) return finish(std::move(fault));
    if (!fault.transient) report(fault);
    last_fault_ = std::move(fault);
    retry_at_ = now() + backoff_.next();
    timer_.set(std::min(retry_at_, report_by_));
  }

  void report(Result<bool> result) {
    report_by_ = never;
    if (done_) std::exchange(done_, nullptr)(std::move(result));
  }

  void finish(Result<bool> result) {
    timer_.cancel();
    retire();
    report(std::move(result));
  }

  ClaimPtr claim_;
  Time give_up_at_;
  Time report_by_;
  Time retry_at_ = never;
  Done<bool> done_;
  Timer timer_{engine().scheduler(), [this] { on_timer(); }};
  Backoff backoff_;
  std::optional<Fault> last_fault_;
  bool doubt_ = false;
};

/// Starts a Release for each grant. `done` may be empty, and gets their results joined by AllOf.
inline void release_all(Engine& engine, const std::vector<Grant>& grants, Time expiry,
                        Time report_by, Done<bool> done) {
  if (done && grants.size() > 1) {
    done = [all = std::make_shared<AllOf>(grants.size(), std::move(done))](Result<bool> result) {
      if (all->count(result)) all->report(true);
    };
  }
  for (const Grant& grant : grants) {
    engine.make<Release>(grant.claim, expiry, report_by, done)->start();
  }
}

}  // namespace latchkey::detail
