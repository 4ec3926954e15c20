#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include <latchkey/detail/base/retry.hpp>
#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/detail/lock/engine.hpp>
#include <latchkey/detail/lock/grant.hpp>
#include <latchkey/detail/lock/release.hpp>

namespace latchkey::detail {

/// Tries to get one key for one claim: retries, waits its turn, and unless it wins leaves nothing
/// in the store.
///
///   State        Event                                      Next
///   queued       admitted                                   in_flight
///   in_flight    granted                                    ended
///   in_flight    granted, after an unanswered request       queued: changes its token
///   in_flight    busy, with time to wait                    waiting
///   in_flight    busy without, or granted too late          releasing, or ended if nothing is left
///   in_flight    busy, behind this client's own release     retrying
///   in_flight    undecided                                  queued
///   in_flight    a transient fault, or a restart grace      retrying
///   in_flight    wake()                                     woken: if busy, it asks again at once
///   in_flight    cancel(), or the time runs out             abandoned
///   waiting      wake(), a probe is due, or the wait ends   queued
///   retrying     wake(), or the pause ends                  queued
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

  struct Report {
    Outcome outcome = Outcome::busy;
    Grant grant = {};
    Fault fault = {};
    bool waited = false;       ///< Granted after having been busy.
    bool provisional = false;  ///< As in Answer.
    Time answer_by{};          ///< Its limit at the end, which a restart grace may have put off.
  };

  struct Limits {
    Time wait_until{};  ///< The first attempt from then on is the last that may find it busy.
    Time answer_by{};   ///< Fail then, unless the store has said busy.
    Time end_by{};      ///< How far a backlog at a working store may put that off.
    Time latest{};      ///< How far a restart grace may put off both.
    Duration margin{};
    std::uint32_t thread = 0;  ///< As in `LeasePolicy`.
  };

  KeyAcquire(Engine& engine, ClaimPtr claim, Limits limits, std::function<void(Report)> done)
      : Operation{engine}, claim_{std::move(claim)}, limits_{limits}, done_{std::move(done)} {}

  void start() {
    if (!engine().waiters().keeps_order_of(claim_->key) || now() >= limits_.wait_until) {
      return ask(Priority::new_call);
    }
    engine().waiters().join(*this, *claim_, limits_.thread);
    limits_.answer_by = limits_.wait_until + engine().timeout();
    state_ = State::waiting;
    wait();
  }

  /// Only before `done` is called.
  void cancel() { give_up({Outcome::cancelled}); }

  void rejoin() override { engine().waiters().rejoin_if_marked(*this); }

  [[nodiscard]] Time skip_limit() const override {
    return now() < limits_.wait_until ? limits_.wait_until : never;
  }

 private:
  enum class State { queued, in_flight, woken, waiting, retrying, abandoned, releasing, ended };

  static Report failure(Fault fault) { return {Outcome::failed, {}, std::move(fault)}; }

  [[nodiscard]] bool in_flight() const {
    return state_ == State::in_flight || state_ == State::woken;
  }

  /// A waiter whose turn has come must be sent after the release that frees its key. Other requests
  /// keep their order of arrival.
  [[nodiscard]] Admission::Rank rank() const {
    return priority_ == Priority::hand_over ? engine().next_rank() : arrival_;
  }

  void ask(Priority priority) {
    state_ = State::queued;
    priority_ = priority;
    set_timer(limits_.answer_by);
    engine()
        .admission_for(claim_.get(), priority_)
        .enter(*this, priority_, rank(), retry_.failing());
    was_queued_ = was_queued_ || queued();
  }

  [[nodiscard]] std::size_t weight() const override { return weight_of(*claim_); }

  void on_admitted() override {
    if (answer_.needs_new_token) return give_up({Outcome::needs_new_token});
    sent_ = now();
    // Under steady overload every request would otherwise leave just too late to be of use.
    if (was_queued_ && !heard_busy() && sent_ + 2 * admission()->latency() > limits_.end_by) {
      return give_up(failure(admission()->why_not_sent()));
    }
    if (sent_ >= limits_.answer_by && !put_off_deadline()) return time_out();
    state_ = State::in_flight;
    attempt_ = {.wait = sent_ < limits_.wait_until,
                .contended = heard_busy(),
                .probe = priority_ == Priority::probe,
                .first = is_first(),
                .margin = limits_.margin,
                .replaces = former_};
    priority_ = Priority::join;  // Of the next request, unless something more urgent comes.
    Waiters::note_request(*this);
    follows_release_ = engine().releasing().contains(claim_->key);
    const auto done = [this](Result<Answer> result) {
      leave_admission();
      Fault* fault = std::get_if<Fault>(&result);
      fault != nullptr ? on_fault(std::move(*fault)) : on_answer(std::get<Answer>(result));
    };
    engine().backend().acquire(claim_, attempt_, done);
  }

  [[nodiscard]] bool heard_busy() const { return queue() != nullptr; }

  void on_timer() override {
    const Time time = now();
    if (time >= limits_.answer_by && !put_off_deadline()) return time_out();
    if (state_ == State::retrying) return ask(priority_);
    if (state_ == State::waiting) ask(time < limits_.wait_until ? Priority::probe : Priority::join);
  }

  /// A call that has queued behind others gets more time, as long as the store answers those.
  bool put_off_deadline() {
    if (!was_queued_ || retry_.failing()) return false;
    const Time later = std::min(admission()->last_answer() + engine().timeout(), limits_.end_by);
    if (later <= now()) return false;
    set_timer(limits_.answer_by = later);
    return true;
  }

  void time_out() {
    if (retry_.failing()) return give_up(failure(retry_.timed_out(engine().timeout())));
    // The store is not to blame if this process was paused, or if it answers the other waiters.
    if (state_ == State::waiting) return give_up({Outcome::busy});
    const bool store_works = admission()->last_answer() > now() - engine().timeout() / 2;
    if (store_works && (answer_.undecided || heard_busy())) return give_up({Outcome::busy});
    const bool behind_others = was_queued_ && (store_works || !in_flight());
    give_up(failure(behind_others ? admission()->why_not_sent()
                                  : retry_.timed_out(engine().timeout())));
  }

  void on_answer(const Answer& answer) {
    const Time time = now();
    if (!answer.provisional) admission()->note_answer(sent_, time);  // That took no round trip.
    const State before = std::exchange(state_, State::waiting);
    answer_ = answer;
    retry_ = {};
    release_former();
    if (before == State::abandoned) return clean_up();

    if (!answer.granted && attempt_.wait) engine().waiters().join(*this, *claim_, limits_.thread);
    if (is_first()) queue()->probe_at = engine().probe_time(time, answer.probe_after);
    if (answer.granted) return answer.needs_new_token ? change_token() : on_granted(time);
    if (is_first()) queue()->polling_round = answer.polling_round;
    if (!attempt_.wait && follows_release_) return ask_again_soon();
    if (!attempt_.wait) return answer.undecided ? ask(priority_) : release_then({Outcome::busy});
    limits_.answer_by = limits_.wait_until + engine().timeout();
    const bool at_once =
        before == State::woken || answer.undecided || answer.probe_after == Duration::zero();
    at_once && !answer.needs_new_token ? ask(priority_) : wait();
  }

  /// "Busy" may only mean that this client's own release of the key has not run yet.
  void ask_again_soon() {
    state_ = State::retrying;
    priority_ = Priority::new_call;
    set_timer(std::min(limits_.answer_by, now() + Millis{2}));
  }

  /// A request that was never answered may land after the key has been deleted, and set it again.
  /// Under the holder's own token that would hide the loss, so no lock is held under such a token.
  void change_token() {
    stop_waiting();
    Claim next{claim_->key, make_token(engine().options()), claim_->owner, claim_->mode};
    former_ = std::exchange(claim_, engine().backend().make_claim(std::move(next)));
    answer_ = {};
    ask(Priority::hand_over);
  }

  void release_former() {
    if (!former_) return;
    const Time expiry = now() + former_->mode.ttl;
    engine().make<Release>(std::exchange(former_, nullptr), expiry, never, nullptr)->start();
  }

  void on_granted(Time time) {
    Grant grant{claim_, answer_.fence};
    grant.confirm(sent_, {.ttl = claim_->mode.ttl}, answer_.limit);
    if (grant.end - limits_.margin <= time) return release_then({Outcome::late});
    stop_waiting();
    end();
    report({Outcome::granted, std::move(grant), {}, attempt_.contended, answer_.provisional});
  }

  void on_fault(Fault fault) {
    // New calls stop queueing behind this waiter, so that they see the outage themselves.
    if (is_first()) queue()->polling_round = {};
    const Time grace_end = fault.grace_end;
    grace_end == Time{} ? admission()->note_fault(fault) : allow_for_grace(grace_end);
    const Duration pause = engine().scheduler().jitter(retry_.failed(std::move(fault)));
    if (!attempt_.contended) priority_ = Priority::new_call;
    if (std::exchange(state_, State::retrying) == State::abandoned) return clean_up();
    if (retry_.fault().code == Errc::not_replicated) return release_then(failure(retry_.fault()));
    if (!retry_.fault().transient) return give_up(failure(retry_.fault()));
    set_timer(std::min(limits_.answer_by, grace_end == Time{} ? now() + pause : grace_end));
  }

  /// The call waits the grace out, since "busy" would make a job skip its run on a new server.
  void allow_for_grace(Time grace_end) {
    const Time later = std::min(grace_end + engine().timeout(), limits_.latest);
    limits_.answer_by = std::max(limits_.answer_by, later);
    limits_.end_by = std::max(limits_.end_by, later);
  }

  void wait() { set_timer(std::min(limits_.wait_until, is_first() ? queue()->probe_at : never)); }

  void wake(Priority priority) override {
    if (in_flight()) {
      state_ = State::woken;
      priority_ = std::min(priority_, priority);
    } else if (state_ != State::queued || priority < priority_) {
      state_ = State::queued;
      priority_ = priority;
      set_timer(limits_.answer_by);
      engine()
          .admission_for(claim_.get(), priority_)
          .enqueue(*this, priority_, rank(), retry_.failing());
    }
  }

  void reschedule() override {
    if (!answer_.queued) return wake(Priority::join);
    if (state_ == State::waiting) wait();
  }

  void give_way() override {
    if (state_ == State::waiting) wait();
  }

  void stop_waiting() {
    set_timer(never);
    engine().waiters().leave(*this, *claim_);
  }

  [[nodiscard]] bool needs_release() const {
    return answer_.granted || retry_.may_have_run() || claim_->needs_cleanup;
  }

  /// Reports at once, and cleans up in the background.
  void give_up(Report result) {
    stop_waiting();
    if (in_flight()) {
      // A release sent now could overtake the request, so it follows that one's answer.
      state_ = State::abandoned;
      finish_before_shutdown();
    } else if (state_ != State::releasing) {
      clean_up();
    }
    report(std::move(result));
  }

  void report(Report result) {
    result.answer_by = limits_.answer_by;
    std::exchange(done_, nullptr)(std::move(result));
  }

  /// Cleans up and then reports, for when the store has just shown that it answers.
  void release_then(Report result) {
    if (!needs_release()) return give_up(std::move(result));
    stop_waiting();
    state_ = State::releasing;
    release([this, result = std::move(result)](const Result<bool>&) {
      end();
      if (done_) report(result);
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
    release_former();
    state_ = State::ended;
    retire();
  }

  ClaimPtr claim_;
  ClaimPtr former_;  // It may hold the key, until `claim_` has taken its place.
  Limits limits_;
  std::function<void(Report)> done_;
  State state_ = State::queued;
  Priority priority_ = Priority::new_call;
  Admission::Rank arrival_ = engine().next_rank();
  bool follows_release_ = false;  // The last request left while the key was being released.
  bool was_queued_ = false;       // It has had to wait for admission.
  Time sent_{};
  Attempt attempt_;  // The last one,
  Answer answer_;    // and the last answer.
  Retry retry_;      // The faults since that answer.
};

}  // namespace latchkey::detail
