#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include <latchkey/detail/engine.hpp>
#include <latchkey/detail/grant.hpp>
#include <latchkey/detail/release.hpp>
#include <latchkey/detail/request.hpp>

namespace latchkey::detail {

/// Tries to get one key for one claim: retries, waits its turn, and unless it wins leaves nothing
/// in the store.
class KeyAcquire final : public Operation, private Waiters::Waiter {
 public:
  enum class Outcome {
    granted,
    busy,
    cancelled,
    failed,
    late,   ///< Granted, but the lease was over when the reply came. It has been released.
    spent,  ///< Still busy, and the wait can go on only under a new token.
  };

  struct Verdict {
    Outcome outcome = Outcome::busy;
    Grant grant = {};
    Fault fault = {};
    bool waited = false;  ///< Granted after having been busy.
  };

  struct Limits {
    Time wait_until{};  ///< The first attempt from then on is the last that may find it busy.
    Time answer_by{};   ///< Fail then, unless the store has said busy.
    Duration margin{};
  };

  KeyAcquire(Engine& engine, ClaimPtr claim, Limits limits, std::function<void(Verdict)> done)
      : Operation{engine}, claim_{std::move(claim)}, limits_{limits}, done_{std::move(done)} {}

  void start() { send(); }

  /// Only before the verdict.
  void cancel() { give_up({Outcome::cancelled}); }

 private:
  static Verdict failure(Fault fault) {
    Verdict verdict{Outcome::failed};
    verdict.fault = std::move(fault);
    return verdict;
  }

  void send() {
    sent_ = now();
    attempt_ = {sent_ < limits_.wait_until, line() != nullptr};
    in_flight_ = true;
    woken_ = false;
    timer_.set(limits_.answer_by);
    engine().backend().acquire(claim_, attempt_,
                               [this](Result<Answer> result) { on_result(std::move(result)); });
  }

  void on_timer() {
    if (now() >= limits_.answer_by) {
      // With a request out, the store is to blame. With none and no fault, this process was paused.
      if (in_flight_ || last_fault_) {
        return give_up(failure(timed_out(last_fault_, engine().timeout())));
      }
      return give_up({Outcome::busy});
    }
    if (spent_) return give_up({Outcome::spent});
    send();
  }

  void on_result(Result<Answer> result) {
    in_flight_ = false;
    if (Fault* fault = std::get_if<Fault>(&result)) return on_fault(std::move(*fault));
    const Answer& answer = std::get<Answer>(result);
    may_hold_ = answer.granted;
    if (!done_) return clean_up();

    last_fault_.reset();
    backoff_.reset();
    if (!answer.granted && attempt_.wait) engine().waiters().join(*this, *claim_);
    if (first_in_line()) line()->probe_at = now() + answer.probe_after;
    answer.granted ? on_granted(answer) : on_busy(answer);
  }

  void on_granted(const Answer& answer) {
    Grant grant{claim_, answer.fence};
    grant.confirm(sent_, {.ttl = claim_->mode.ttl}, answer.limit);
    if (grant.end - limits_.margin <= now()) return withdraw({Outcome::late});
    stop();
    retire();
    std::exchange(done_, nullptr)({Outcome::granted, std::move(grant), {}, attempt_.contended});
  }

  void on_busy(const Answer& answer) {
    if (!attempt_.wait) return withdraw({Outcome::busy});
    limits_.answer_by = limits_.wait_until + engine().timeout();
    queued_ = answer.queued;
    spent_ = answer.needs_new_token;
    if (!spent_ && (woken_ || answer.probe_after == Duration::zero())) return on_timer();
    rest();
  }

  void on_fault(Fault fault) {
    may_hold_ = may_hold_ || fault.may_have_run;
    if (!done_) return clean_up();
    if (fault.code == Errc::not_replicated) return withdraw(failure(std::move(fault)));
    if (!fault.transient) return give_up(failure(std::move(fault)));
    last_fault_ = std::move(fault);
    timer_.set(std::min(limits_.answer_by, now() + backoff_.next()));
  }

  void rest() {
    timer_.set(std::min(limits_.wait_until, first_in_line() ? line()->probe_at : never));
  }

  // Through the timer, so that no verdict changes a line while someone walks along it.
  void wake() override {
    woken_ = true;
    if (!in_flight_) timer_.set(now());
  }

  void nudge() override {
    if (!queued_) return wake();
    if (!in_flight_ && !woken_ && !last_fault_) rest();
  }

  void stop() {
    timer_.cancel();
    engine().waiters().leave(*this, *claim_);
  }

  [[nodiscard]] bool left_something() const { return may_hold_ || claim_->needs_cleanup; }

  /// Gives the verdict at once, and cleans up in the background.
  void give_up(Verdict verdict) {
    stop();
    // A release sent now could overtake the request in flight, so that one's end triggers it.
    in_flight_ ? finish_before_shutdown() : clean_up();
    std::exchange(done_, nullptr)(std::move(verdict));
  }

  /// Cleans up and then gives the verdict, for when the store has just shown that it answers.
  void withdraw(Verdict verdict) {
    if (!left_something()) return give_up(std::move(verdict));
    stop();
    in_flight_ = true;
    release([this, verdict = std::move(verdict)](const Result<bool>&) {
      retire();
      if (done_) std::exchange(done_, nullptr)(verdict);
    });
  }

  void clean_up() {
    if (left_something()) release(nullptr);
    retire();
  }

  void release(Done<bool> done) {
    const Time report_by = std::min(limits_.answer_by, now() + engine().timeout());
    engine().make<Release>(claim_, now() + claim_->mode.ttl, report_by, std::move(done))->start();
  }

  ClaimPtr claim_;
  Limits limits_;
  std::function<void(Verdict)> done_;
  Timer timer_{engine().scheduler(), [this] { on_timer(); }};
  Time sent_{};
  Attempt attempt_;
  Backoff backoff_;
  std::optional<Fault> last_fault_;
  bool in_flight_ = false;
  bool woken_ = false;     // A hint came after the last request left.
  bool may_hold_ = false;  // The store may have granted the key.
  bool queued_ = false;
  bool spent_ = false;
};

}  // namespace latchkey::detail
