#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/detail/base/deadline.hpp>
#include <latchkey/detail/base/gather.hpp>
#include <latchkey/detail/base/retry.hpp>
#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/detail/lock/engine.hpp>
#include <latchkey/detail/lock/grant.hpp>
#include <latchkey/detail/lock/release.hpp>

namespace latchkey::detail {

/// Granted keys under one deadline: renews them, notices their loss, and releases them. This is the
/// watchdog.
///
///   State       Event                                        Next
///   held        the deadline passes, or a key is gone        lost: announces it
///   lost        the store's lease ends too                   lost: releases what may be left
///   held        close()                                      closed
///   lost        close()                                      closed_after_loss
///
/// While it is held, it sends renewals, and in between routine checks that only read:
///
///   Renewing     Event                                       Next
///   idle         a renewal or a check is due, or check()     queued
///   queued       admitted                                    in_flight
///   in_flight    half of the remaining time passes           in_flight: sends a hedged request
///   in_flight    check()                                     in_flight: sends another request
///   in_flight    the newest request fails                    backing_off
///   backing_off  the pause ends                              queued
///   any          one sent since the last check() succeeds    idle
class Lease final : public Operation {
 public:
  /// `max_hold` counts from `since`.
  Lease(Engine& engine, LeasePolicy policy, std::vector<Grant> grants, Time since)
      : Operation{engine},
        policy_{policy},
        grants_{std::move(grants)},
        since_{since},
        longest_ttl_{grants_.front().claim->mode.ttl} {}

  void start() {
    engine().add_held_keys(grants_.size());
    plan_renewal(since_);
    plan_attempt(since_);
    const ClientOptions& options = engine().options();
    will_warn_ = options.on_event && options.long_hold > Millis::zero() && !policy_.silent &&
                 !policy_.long_lived;
    update_timer();
  }

  // These six may be called from any thread. Of a grant, only the claim and the fence may be read.
  [[nodiscard]] Duration remaining() const noexcept { return deadline_.remaining(now()); }
  [[nodiscard]] bool held() const noexcept { return remaining() > Duration::zero(); }
  [[nodiscard]] bool closed() const noexcept { return state_ >= State::closed; }
  [[nodiscard]] const std::vector<Grant>& grants() const { return grants_; }
  [[nodiscard]] std::string_view name_of(const Grant& grant) const {
    return detail::name_of(engine().options(), policy_.shown(grant.claim->key));
  }

  /// An event about this hold at `time`. It has a message unless `action` is empty.
  [[nodiscard]] Event event(Event::Kind kind, std::string_view action, std::string_view why,
                            Time time) const {
    const std::string_view key = policy_.shown(grants_.front().claim->key);
    return {.kind = kind,
            .name = std::string{name_of(grants_.front())},
            .message = action.empty() ? "" : engine().message(action, key, why),
            .held = time - since_};
  }

  /// The holder has heard of a loss, or has arranged to. From any thread.
  void note_asked() const noexcept { asked_.store(true, std::memory_order_relaxed); }
  /// Whether a loss would go unheard, were it not written to standard error. From any thread.
  [[nodiscard]] bool unheeded() const noexcept {
    return !asked_.load(std::memory_order_relaxed) && !engine().options().on_event;
  }
  [[nodiscard]] const LeasePolicy& policy() const { return policy_; }
  /// From any thread. Unlike `!held()`, it is false after a release in good time.
  [[nodiscard]] bool was_lost() const noexcept { return !held() && state_ != State::closed; }

  /// Among renewals, the earliest deadline goes first.
  [[nodiscard]] Admission::Rank rank() const {
    return (end_ - policy_.margin).time_since_epoch().count();
  }

  /// Renews at once for a whole TTL, also without a watchdog.
  void top_up() {
    needs_top_up_ = true;
    renew_at_ = now();
    update_timer();
  }

  [[nodiscard]] bool needs_top_up() const { return needs_top_up_; }

  /// A token that is stopped on loss; none if that has already happened.
  std::optional<std::stop_token> watch() {
    expire_if_due();
    if (lost()) return std::nullopt;
    if (!on_loss_.stop_possible()) on_loss_ = std::stop_source{};
    return on_loss_.get_token();
  }

  /// Lets the lease run out. That is still reported as a loss.
  void stop_renewing() {
    policy_.watchdog = false;
    renewal_due_ = never;
  }

  /// Makes it a marker, which no user holds. Until it runs out, it is still restored after a
  /// restart.
  void leave_to_expire() {
    expire_if_due();
    if (state_ != State::held) return static_cast<void>(close());
    stop_renewing();
    policy_.silent = is_marker_ = true;
    will_warn_ = false;
    engine().remove_held_keys(grants_.size());
    engine().add_marker(since_ + policy_.ttl, grants_.front().claim->key, *this);
    if (renewing_ == Renewing::idle) plan_attempt(since_);
    update_timer();
  }

  /// One attempt to make the lease last `ttl` from now, within `max_hold`. A `ttl` of zero only
  /// checks. False: it is lost.
  void renew(Millis ttl, Duration timeout, Done<bool> done, bool routine = false) {
    const Time sent = now();
    expire_if_due();
    if (state_ != State::held) {
      return engine().scheduler().defer([done = std::move(done)] { done(false); });
    }

    const Renewal renewal = make_renewal(ttl, timeout, sent, routine);
    longest_ttl_ = std::max(longest_ttl_, renewal.ttl);
    ++in_flight_;
    renew_keys_from(0, sent, renewal, std::move(done));
  }

  void check() override {
    if (state_ != State::held) return;
    first_valid_attempt_ = attempts_ + 1;  // Earlier ones may have gone to the old primary.
    routine_ = false;
    if (renewing_ == Renewing::idle || renewing_ == Renewing::queued) return queue_attempt();
    if (renewing_ == Renewing::in_flight && in_flight_ < max_in_flight_for_check) {
      renew_at_ = std::min(renew_at_, now() + retry_.backoff.next());
      update_timer();
    }
  }

  void update(const LimitOf& limit_of) override {
    if (state_ != State::held) return;
    for (Grant& grant : grants_)
      grant.end_at(std::min(limit_of(*grant.claim), hold_limit()), now());
    update_deadline();
  }

  [[nodiscard]] bool holds(const std::set<ClaimPtr>& claims) const override {
    return std::any_of(grants_.begin(), grants_.end(),
                       [&claims](const Grant& grant) { return claims.contains(grant.claim); });
  }

  void add_to(Activity& activity) const override {
    if (policy_.silent || !held()) return;
    activity.add_hold(name_of(grants_.front()),
                      policy_.long_lived ? Duration::zero() : now() - since_);
  }

  /// Before the test clock jumps, renews once for the whole jump. It stops one TTL short of
  /// `max_hold`, or so long a renewal's allowance for drift would end the lease early.
  void prepare_to_skip(Time target) override {
    if (state_ != State::held || !policy_.watchdog) return;
    const Duration length = std::min(target, hold_limit() - policy_.ttl) - now();
    const Millis longest = longest_ttl_;
    renew(std::max<Millis>(policy_.ttl, std::chrono::floor<Millis>(length)), engine().timeout(),
          [](const Result<bool>&) {});
    longest_ttl_ = longest;  // That renewal has run out by the end of the skip.
  }

  [[nodiscard]] Time skip_limit() const override {
    if (closed() || is_marker_) return never;
    if (lost()) return now() < expiry_ ? expiry_ : never;
    const bool renews = policy_.watchdog && !at_max_hold();
    const Duration to_renew =
        renews ? std::min<Duration>(remaining(), policy_.ttl) / 2 : Duration{};
    return std::min(warn_at(), end_ - policy_.margin - to_renew);
  }

  enum class Closing { held, lost, closed_before };

  /// Ends the hold and all renewal, and leaves the keys to expire.
  Closing close() {
    if (closed()) return Closing::closed_before;
    expire_if_due();
    state_ = lost() ? State::closed_after_loss : State::closed;
    deadline_.end();
    is_marker_ ? engine().remove_marker(since_ + policy_.ttl, grants_.front().claim->key, *this)
               : engine().remove_held_keys(grants_.size());
    set_timer(never);
    leave_admission();
    if (in_flight_ == 0) retire();
    return lost() ? Closing::lost : Closing::held;
  }

  /// Removes the keys from the store. `done` is as for Release.
  void release(Time report_by, Done<bool> done, Release::Caller caller = Release::Caller::waits) {
    release_all(engine(), grants_, now() + longest_ttl_, report_by, std::move(done), caller);
  }

 private:
  enum class State : std::uint8_t { held, lost, closed, closed_after_loss };
  enum class Renewing : std::uint8_t { idle, queued, in_flight, backing_off };

  /// Every key of a lock goes at once, unless their names are long.
  static constexpr std::size_t max_weight_at_once = max_names;
  /// A hedged request that is sent later than this before the deadline would rarely be in time.
  static constexpr Millis min_hedge_delay{20};
  /// With this many requests unanswered, a check waits for the next answer or hedged request.
  static constexpr int max_in_flight_for_check = 4;

  [[nodiscard]] bool lost() const {
    return state_ == State::lost || state_ == State::closed_after_loss;
  }
  [[nodiscard]] Time hold_limit() const { return since_ + policy_.max_hold; }
  [[nodiscard]] Time warn_at() const {
    return will_warn_ ? since_ + clamped(engine().options().long_hold) : never;
  }
  [[nodiscard]] bool at_max_hold() const { return expiry_ + Millis{1} >= hold_limit(); }

  /// A lease that has reached `max_hold` is only checked.
  [[nodiscard]] Renewal make_renewal(Millis ttl, Duration timeout, Time sent, bool routine) const {
    const Millis allowed = std::chrono::floor<Millis>(hold_limit() - sent);
    const bool check = ttl == Millis::zero() || at_max_hold();
    if (check) ttl = std::chrono::floor<Millis>(expiry_ - sent);
    return {
        std::max(std::min(ttl, allowed), Millis{1}), timeout, check, routine, end_, sent - since_};
  }

  /// Renews as many keys as may be sent at once, and then the next ones, until one fails.
  void renew_keys_from(std::size_t first, Time sent, const Renewal& renewal, Done<bool> done) {
    std::size_t end = first;
    for (std::size_t weight = 0; end < grants_.size() && weight < max_weight_at_once; ++end) {
      weight += weight_of(*grants_[end].claim);
    }
    const auto send = [&](std::size_t index, Done<bool> one) {
      Grant& grant = grants_[first + index];
      engine().backend().renew(
          grant.claim, renewal,
          [this, &grant, sent, renewal, one = std::move(one)](const Result<Renewed>& result) {
            const Fault* fault = std::get_if<Fault>(&result);
            if (fault == nullptr) on_answer(grant, sent, renewal, std::get<Renewed>(result));
            fault != nullptr ? one(*fault) : one(true);
          });
    };
    gather<bool>(
        end - first, send, [=, this, done = std::move(done)](const Results<bool>& results) {
          const Result<bool> all = all_true(results);
          if (std::holds_alternative<bool>(all) && state_ == State::held && end < grants_.size()) {
            return renew_keys_from(end, sent, renewal, done);
          }
          update_deadline();
          if (--in_flight_ == 0 && closed()) retire();
          state_ == State::held ? done(all) : done(false);
        });
  }

  void on_answer(Grant& grant, Time sent, const Renewal& renewal, const Renewed& renewed) {
    if (!renewed.held && policy_.revocable) return end_hold(Event::Kind::released, {}, {});
    if (!renewed.held) {
      return lose(
          "the store no longer has it: it was broken, deleted or evicted, or was not taken back "
          "in time after a restart or failover");
    }
    grant.confirm(sent, renewal, renewed.limit);
    if (grant.end < end_) update_deadline();  // A shorter lease can't wait for the other keys.
  }

  void update_deadline() {
    const Time end = earliest(grants_, &Grant::end);
    if (deadline_.move_to(end - policy_.margin, now())) {
      if (end < end_ && policy_.watchdog) {
        renewal_due_ = std::min(renewal_due_, latest_renewal());
        renew_at_ = std::min(renew_at_, renewal_due_);
      }
      end_ = end;
      expiry_ = earliest(grants_, &Grant::expiry);
    }
    expire_if_due();
    update_timer();
  }

  void on_timer() override {
    expire_if_due();
    const Time time = now();
    if (state_ == State::lost && is_marker_) return static_cast<void>(close());
    if (state_ == State::lost) {
      // A renewal whose reply was lost may have extended the key, so it is released. That waits for
      // the expiry, since the holder may still be using its margin to stop.
      if (time < expiry_) return;
      set_timer(never);
      return release(never, nullptr);
    }
    if (time >= warn_at()) {
      will_warn_ = false;
      report(Event::Kind::long_hold, "still holding", "for " + in_millis(time - since_));
    }
    if (policy_.watchdog && policy_.thread != 0) look_for_self_wait();
    if (time >= renew_at_) renewing_ == Renewing::in_flight ? hedge(time) : queue_attempt();
    update_timer();
  }

  void look_for_self_wait() const {
    for (const Grant& grant : grants_) {
      if (!engine().waiters().waits_for_itself(policy_.thread, *grant.claim)) continue;
      report(Event::Kind::misuse, "waiting for",
             "this thread took that lock itself and still holds it, so the wait ends only if "
             "another thread releases it; to lock it twice, use RecursiveMutex");
    }
  }

  /// Whether a request at `time` need only read the key.
  [[nodiscard]] bool is_routine(Time time) const {
    return routine_ && !needs_top_up_ && time < renewal_due_;
  }

  void queue_attempt() {
    if (renewing_ == Renewing::idle) first_valid_attempt_ = attempts_ + 1;
    renewing_ = Renewing::queued;
    // Routine checks go in their order of arrival, or a backlog would starve the longest leases.
    const bool routine = is_routine(now());
    const Priority priority = routine ? Priority::check : Priority::renewal;
    renew_at_ = routine ? renewal_due_ : never;
    engine()
        .admission_for(grants_.front().claim.get(), priority)
        .enqueue(*this, priority, routine ? engine().next_rank() : rank(), retry_.failing());
  }

  [[nodiscard]] std::size_t weight() const override {
    return std::min(grants_.size() * weight_of(*grants_.front().claim), max_weight_at_once);
  }

  void on_admitted() override {
    send_attempt(now());
    update_timer();
  }

  /// A hedged request: it goes beside one that is slow, and takes no further room in the Admission.
  void hedge(Time time) {
    if (first_valid_attempt_ <= attempts_) {
      count_failure(outage("no answer in half of the time that the lease had left"));
    }
    send_attempt(time);
  }

  void send_attempt(Time time) {
    expire_if_due();
    if (state_ != State::held) return;
    renewing_ = Renewing::in_flight;
    renew_at_ = hedge_time(time);
    const bool routine = is_routine(time);
    routine_ = false;
    const bool extends = !routine && (policy_.watchdog || needs_top_up_);
    const auto done = [this, attempt = ++attempts_, extends, time](const Result<bool>& result) {
      on_attempt_ended(attempt, time, extends, std::get_if<Fault>(&result));
    };
    renew(extends ? policy_.ttl : Millis::zero(), std::min(engine().timeout(), renew_at_ - time),
          done, routine);
  }

  void on_attempt_ended(std::uint32_t attempt, Time sent, bool extended, const Fault* fault) {
    fault != nullptr ? admission()->note_fault(*fault) : admission()->note_answer(sent, now());
    if (state_ != State::held || renewing_ == Renewing::idle) return;
    if (fault != nullptr) {
      if (attempt != attempts_) return explain_failure(*fault);
      leave_admission();
      renewing_ = Renewing::backing_off;
      renew_at_ = now() + count_failure(*fault);
    } else if (attempt >= first_valid_attempt_) {
      leave_admission();
      renewing_ = Renewing::idle;
      retry_ = {};
      if (extended) {
        needs_top_up_ = false;
        plan_renewal(sent);
      }
      plan_attempt(sent);
    } else if (renewing_ != Renewing::queued) {
      // It was sent before the last `check()`, perhaps to the old primary, so another must follow.
      renew_at_ = std::min(renew_at_, attempt == attempts_ ? now() : hedge_time(now()));
    }
    update_timer();
  }

  [[nodiscard]] Time hedge_time(Time sent) const {
    const Duration half = remaining() / 2;
    return half > min_hedge_delay ? sent + half : never;
  }

  /// Leaves a third of the remaining time for retries, however large the margin is.
  [[nodiscard]] Time latest_renewal() const {
    return at_max_hold() ? never : now() + remaining() / 3 * 2;
  }

  void plan_renewal(Time last) {
    if (!policy_.watchdog) return;
    const Duration interval = Duration{policy_.ttl} / 3;
    const Time due = std::min(last + interval, latest_renewal());
    // Rounded down, so that leases which are due at about the same time go out in one write.
    const Duration step = std::min<Duration>(interval / 64, Millis{10});
    renewal_due_ = due - due.time_since_epoch() % step;
  }

  void plan_attempt(Time last) {
    routine_ = true;
    renew_at_ = std::min(renewal_due_,
                         is_marker_ ? engine().marker_check_time(last) : engine().check_time(last));
  }

  /// An older request has failed for good. The earlier warning said only "no answer".
  void explain_failure(const Fault& fault) {
    if (fault.transient || (retry_.failing() && !retry_.fault().transient)) return;
    report(Event::Kind::renewal_failed, "cannot renew", fault.cause);
    retry_.failed(fault);
  }

  /// Warns of the first of a run, and returns the pause before a retry.
  Duration count_failure(const Fault& fault) {
    if (!retry_.failing()) report(Event::Kind::renewal_failed, "cannot renew", fault.cause);
    const Duration limit = std::clamp<Duration>(remaining() / 4, Millis{1}, Millis{200});
    return engine().scheduler().jitter(retry_.failed(fault, limit));
  }

  void expire_if_due() {
    if (state_ != State::held || held()) return;
    lose(at_max_hold() ? "it reached max_hold"
                       : "the lease ran out before it was renewed or released");
  }

  void lose(const std::string& why) override { end_hold(Event::Kind::lost, "lost", why); }

  void end_hold(Event::Kind kind, std::string_view action, const std::string& why) {
    if (state_ != State::held) return;
    state_ = State::lost;
    deadline_.end();
    leave_admission();
    if (on_loss_.stop_possible()) engine().events().announce_loss(on_loss_);
    report(kind, action, why);
    set_timer(is_marker_ ? now() : expiry_);
  }

  void update_timer() {
    if (state_ != State::held) return;
    set_timer(std::min({renew_at_, warn_at(), end_ - policy_.margin}));
  }

  void report(Event::Kind kind, std::string_view action, const std::string& why) const {
    if (policy_.silent || !engine().options().on_event) return;
    engine().report(event(kind, action, why, now()));
  }

  // The order leaves the least padding, since a client may hold millions.
  std::uint32_t attempts_ = 0;  // Its own renewals and checks so far, which this numbers.
  LeasePolicy policy_;
  std::vector<Grant> grants_;
  Time since_;
  Time end_ = earliest(grants_, &Grant::end);
  Time expiry_ = earliest(grants_, &Grant::expiry);
  Deadline deadline_{end_ - policy_.margin};
  Millis longest_ttl_;  // Of all requests that were sent.
  Time renewal_due_ = never;
  Time renew_at_ = never;  // The next request, of any kind.
  std::stop_source on_loss_{std::nostopstate};
  Retry retry_;
  std::uint32_t first_valid_attempt_ = 0;
  int in_flight_ = 0;  // Calls of renew() that await answers, its own or the user's.
  std::atomic<State> state_ = State::held;
  Renewing renewing_ = Renewing::idle;
  bool needs_top_up_ = false;
  bool routine_ = false;    // Nothing has gone wrong since the last answer.
  bool will_warn_ = false;  // Of a long hold.
  bool is_marker_ = false;
  mutable std::atomic<bool> asked_ = false;
};

}  // namespace latchkey::detail
