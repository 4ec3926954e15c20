#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include <latchkey/detail/engine.hpp>
#include <latchkey/detail/grant.hpp>
#include <latchkey/detail/release.hpp>
#include <latchkey/detail/retry.hpp>

namespace latchkey::detail {

/// Tries to get one key for one claim: retries, waits its turn, and unless it wins leaves nothing
/// in the store.
///
///   State        Event                                      Next
///   in_flight    granted                                    ended
///   in_flight    busy, with time to wait                    waiting
///   in_flight    busy without, or granted too late          releasing, or ended if nothing is left
///   in_flight    a transient fault                          retrying
///   in_flight    wake()                                     woken: if busy, it asks again at once
///   in_flight    cancel(), or the time runs out             abandoned
///   waiting      wake()                                     retrying
///   waiting      a probe is due, or the wait ends           in_flight
///   retrying     the pause ends                             in_flight
///   abandoned    the answer or a fault                      ended: releases in the background
///   releasing    the Release reports                        ended
///
/// Any other failure, cancellation or timeout ends it at once, and releases in the background.
class KeyAcquire final : public Operation, private Waiters::Waiter {
 public:
  enum class Outcome {
    granted,
    busy,
    cancelled,
    failed,
    late,  ///< Granted, but the lease was over when the reply came. It has been released.
    needs_new_token,  ///< Still busy, and the wait can go on only under a new token.
  };

  struct Result {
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

  KeyAcquire(Engine& engine, ClaimPtr claim, Limits limits, std::function<void(Result)> done)
      : Operation{engine}, claim_{std::move(claim)}, limits_{limits}, done_{std::move(done)} {}

  void start() { send(); }

  /// Only before `done` is called.
  void cancel() { give_up({Outcome::cancelled}); }

 private:
  enum class State { in_flight, woken, waiting, retrying, abandoned, releasing, ended };

  static Result failure(Fault fault) { return {Outcome::failed, {}, std::move(fault)}; }

  [[nodiscard]] bool in_flight() const {
    return state_ == State::in_flight || state_ == State::woken;
  }

  void send() {
    state_ = State::in_flight;
    sent_ = now();
    attempt_ = {sent_ < limits_.wait_until, queue() != nullptr};
    timer_.set(limits_.answer_by);
    engine().backend().acquire(claim_, attempt_, [this](detail::Result<Answer> result) {
      Fault* fault = std::get_if<Fault>(&result);
      fault != nullptr ? on_fault(std::move(*fault)) : on_answer(std::get<Answer>(result));
    });
  }

  void on_timer() {
    if (now() >= limits_.answer_by) {
      // With no request out and no fault, the store is not to blame: this process was paused.
      if (!in_flight() && !retry_.failing()) return give_up({Outcome::busy});
      return give_up(failure(retry_.timed_out(engine().timeout())));
    }
    answer_.needs_new_token ? give_up({Outcome::needs_new_token}) : send();
  }

  void on_answer(const Answer& answer) {
    const State before = std::exchange(state_, State::waiting);
    answer_ = answer;
    retry_ = {};
    if (before == State::abandoned) return clean_up();

    if (!answer.granted && attempt_.wait) engine().waiters().join(*this, *claim_);
    if (is_first()) queue()->probe_at = now() + answer.probe_after;
    if (answer.granted) return on_granted();
    if (!attempt_.wait) return release_then({Outcome::busy});
    limits_.answer_by = limits_.wait_until + engine().timeout();
    const bool at_once = before == State::woken || answer.probe_after == Duration::zero();
    at_once && !answer.needs_new_token ? on_timer() : wait();
  }

  void on_granted() {
    Grant grant{claim_, answer_.fence};
    grant.confirm(sent_, {.ttl = claim_->mode.ttl}, answer_.limit);
    if (grant.end - limits_.margin <= now()) return release_then({Outcome::late});
    stop_waiting();
    end();
    std::exchange(done_, nullptr)({Outcome::granted, std::move(grant), {}, attempt_.contended});
  }

  void on_fault(Fault fault) {
    const Duration pause = retry_.failed(std::move(fault));
    if (std::exchange(state_, State::retrying) == State::abandoned) return clean_up();
    if (retry_.fault().code == Errc::not_replicated) return release_then(failure(retry_.fault()));
    if (!retry_.fault().transient) return give_up(failure(retry_.fault()));
    timer_.set(std::min(limits_.answer_by, now() + pause));
  }

  void wait() { timer_.set(std::min(limits_.wait_until, is_first() ? queue()->probe_at : never)); }

  // Through the timer, because Waiters may be iterating over the queue that a result would change.
  void wake() override {
    state_ = in_flight() ? State::woken : State::retrying;
    if (state_ == State::retrying) timer_.set(now());
  }

  void reschedule() override {
    if (!answer_.queued) return wake();
    if (state_ == State::waiting) wait();
  }

  void stop_waiting() {
    timer_.cancel();
    engine().waiters().leave(*this, *claim_);
  }

  [[nodiscard]] bool needs_release() const {
    return answer_.granted || retry_.may_have_run() || claim_->needs_cleanup;
  }

  /// Reports at once, and cleans up in the background.
  void give_up(Result result) {
    stop_waiting();
    if (in_flight()) {
      // A release sent now could overtake the request, so it follows that one's answer.
      state_ = State::abandoned;
      finish_before_shutdown();
    } else if (state_ != State::releasing) {
      clean_up();
    }
    std::exchange(done_, nullptr)(std::move(result));
  }

  /// Cleans up and then reports, for when the store has just shown that it answers.
  void release_then(Result result) {
    if (!needs_release()) return give_up(std::move(result));
    stop_waiting();
    state_ = State::releasing;
    release([this, result = std::move(result)](const detail::Result<bool>&) {
      end();
      if (done_) std::exchange(done_, nullptr)(result);
    });
  }

  void clean_up() {
    if (needs_release()) release(nullptr);
    end();
  }

  void release(Done<bool> done) {
    const Time report_by = std::min(limits_.answer_by, now() + engine().timeout());
    engine().make<Release>(claim_, now() + claim_->mode.ttl, report_by, std::move(done))->start();
  }

  void end() {
    state_ = State::ended;
    retire();
  }

  ClaimPtr claim_;
  Limits limits_;
  std::function<void(Result)> done_;
  State state_ = State::in_flight;
  Time sent_{};
  Attempt attempt_;  // The last one,
  Answer answer_;    // and the last answer.
  Retry retry_;      // The faults since that answer.
  Timer timer_{engine().scheduler(), [this] { on_timer(); }};
};

}  // namespace latchkey::detail
