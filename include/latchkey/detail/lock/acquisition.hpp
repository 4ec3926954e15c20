#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/detail/lock/engine.hpp>
#include <latchkey/detail/lock/key_acquire.hpp>
#include <latchkey/detail/lock/lease.hpp>

namespace latchkey::detail {

using LeasePtr = std::shared_ptr<Lease>;

/// Gets a lease on all the keys of one call, or leaves none held.
///
/// Several keys are first tried all at once, without waiting. If one is busy they are all released
/// and then taken in sorted order, so nobody ever waits for a key while holding a later one. Each
/// such round has a token of its own. It waits only for the keys that are *contested*, and tries
/// the runs of keys between them at once. Of a few keys all count as contested; of many, those that
/// an earlier round found busy.
///
///   State      Event                                            Next
///   acquiring  every key is granted                             done: gives a Lease
///   acquiring  a key is granted, and more are to come           acquiring: keeps it renewed
///   acquiring  a key is busy, late or lost, with time to wait   acquiring: a new round
///   acquiring  the same, without                                releasing
///   acquiring  a key fails                                      done: releases in the background
///   acquiring  cancel()                                         cancelling
///   cancelling every KeyAcquire has ended, which is at once     done: releases in the background
///   releasing  the keys are released, or cancel()               done
class Acquisition final : public Operation {
 public:
  /// `arguments` must live until `done` is called. That gets a null lease for busy, and a fault
  /// with `Errc::cancelled` after `cancel`.
  Acquisition(Engine& engine, const AcquireArguments& arguments, Done<LeasePtr> done)
      : Operation{engine}, arguments_{arguments}, done_{std::move(done)} {}

  void start(std::string token) {
    const Time time = now();
    wait_until_ = time + arguments_.wait;
    answer_by_ = time + engine().timeout();
    end_by_ = wait_until_ + engine().timeout();
    token_ = std::move(token);
    acquire_next();
  }

  /// Only before `done` is called.
  void cancel() {
    if (state_ == State::releasing) return report(cancellation());
    if (std::exchange(state_, State::cancelling) == State::cancelling) return;
    for (KeyAcquire* each : acquires_) {
      if (each != nullptr) each->cancel();
    }
  }

  void lose(const std::string& /*why*/) override { doubt_grants(); }

  void add_to(Activity& activity) const override {
    if (state_ != State::acquiring || arguments_.wait == Duration::zero() ||
        arguments_.policy.long_lived)
      return;
    activity.add_wait(name_of(engine().options(), arguments_.shown_key()));
  }

 private:
  enum class State { acquiring, cancelling, releasing, done };
  using Outcome = KeyAcquire::Outcome;
  static constexpr int late_grants_allowed = 3;
  /// How many keys one round can add to the contested ones. When one holder had them all, the rest
  /// will be free once the first are.
  static constexpr std::size_t few_keys = 16;
  /// Very long names go in several runs, since each claim copies its own in the loop.
  static constexpr std::size_t bytes_at_once = std::size_t{2} * 1024 * 1024;

  [[nodiscard]] bool contested(std::size_t index) const {
    const std::size_t count = arguments_.keys.size();
    return count == 1 || (count <= few_keys ? round_ > 0 : contested_.contains(index));
  }

  [[nodiscard]] Millis ttl() const {
    return arguments_.default_ttl ? engine().backend().default_ttl() : arguments_.policy.ttl;
  }
  [[nodiscard]] Millis first_ttl() const {
    return std::min(ttl(), std::chrono::floor<Millis>(arguments_.policy.max_hold));
  }

  /// The store may have lost its keys. Only a Lease can check one, so the round starts again if a
  /// key has no Lease yet, or one that may not have been told.
  void doubt_grants() {
    const bool unchecked = !grants_.empty() || (!kept_.empty() && engine().checking());
    if (unchecked && worst_outcome_ == Outcome::granted) worst_outcome_ = Outcome::needs_new_token;
  }

  void acquire_next() {
    if (contested(acquires_.size())) return acquire_key(wait_until_);
    // A KeyAcquire may end inside `start`. This keeps `decide` from running before all have begun.
    ++unfinished_;
    for (std::size_t bytes = 0; bytes < bytes_at_once &&
                                acquires_.size() < arguments_.keys.size() &&
                                !contested(acquires_.size());) {
      bytes += arguments_.keys[acquires_.size()].size() + arguments_.owner.size();
      acquire_key(Time{});
    }
    if (--unfinished_ == 0) decide(false);
  }

  void acquire_key(Time wait_until) {
    const std::size_t index = acquires_.size();
    const bool last = index + 1 == arguments_.keys.size();
    Claim wanted{arguments_.keys[index], last ? std::move(token_) : token_, arguments_.owner,
                 arguments_.mode};
    wanted.mode.ttl = first_ttl();
    auto claim = engine().backend().make_claim(std::move(wanted));
    const Time latest = wait_until_ + engine().timeout() + restart_grace_of(engine().options());
    const KeyAcquire::Limits limits{wait_until,
                                    answer_by_,
                                    end_by_,
                                    latest,
                                    arguments_.policy.margin,
                                    arguments_.policy.thread};
    const auto done = [this, index](KeyAcquire::Report result) {
      on_key_result(index, std::move(result));
    };
    acquires_.push_back(engine().make<KeyAcquire>(std::move(claim), limits, done).get());
    ++unfinished_;
    acquires_.back()->start();
  }

  void on_key_result(std::size_t index, KeyAcquire::Report result) {
    acquires_[index] = nullptr;
    // The call could finish before `Operation::check` reached it, so it counts the checks itself.
    if (std::exchange(checks_seen_, engine().checks()) != engine().checks()) doubt_grants();
    end_by_ = std::max(end_by_, result.answer_by);
    if (result.outcome == Outcome::busy && contested_.size() < few_keys * (round_ + 1)) {
      contested_.insert(index);
    }
    if (result.outcome == Outcome::granted) {
      grants_.push_back(std::move(result.grant));
      provisional_ = provisional_ || result.provisional;
    } else if (result.outcome == Outcome::failed) {
      worst_outcome_ = Outcome::failed;
      fault_ = std::move(result.fault);
      if (index > 0) {  // The message's subject is the first name.
        fault_.cause = "with " + quote(name_of(engine().options(), arguments_.keys[index])) + ": " +
                       fault_.cause;
      }
    } else if (worst_outcome_ != Outcome::failed && worst_outcome_ != Outcome::busy) {
      worst_outcome_ = result.outcome;
    }
    if (--unfinished_ == 0) decide(result.waited);
  }

  /// `waited`: the last key was granted after having been busy.
  void decide(bool waited) {
    if (state_ == State::cancelling) return fail(cancellation());
    if (worst_outcome_ == Outcome::failed) return fail(std::move(fault_));
    answer_by_ = end_by_;

    if (worst_outcome_ == Outcome::granted && all_held()) {
      if (acquires_.size() == arguments_.keys.size()) return succeed();
      keep_renewed();
      return acquire_next();
    }

    const bool may_wait = now() < wait_until_;
    if (worst_outcome_ == Outcome::busy) return may_wait ? start_over() : release_then(LeasePtr{});
    // A lease ran out. After a wait, that doesn't show that the TTL is too short, so it isn't
    // counted.
    if (worst_outcome_ == Outcome::needs_new_token ||
        (may_wait && (waited || ++late_grants_ < late_grants_allowed))) {
      return start_over();
    }
    release_then(Fault{Errc::unavailable,
                       "it was granted, but the lease was over before the call could return it; "
                       "the TTL (" +
                           in_millis(first_ttl()) + ") is too short for this connection"});
  }

  [[nodiscard]] bool all_held() const {
    return earliest(grants_, &Grant::end) - arguments_.policy.margin > now() &&
           std::all_of(kept_.begin(), kept_.end(), [](const auto& each) { return each->held(); });
  }

  /// Gives the newest grants a lease with a watchdog, for as long as the later keys take.
  void keep_renewed() {
    const LeasePolicy policy{
        .ttl = first_ttl(), .margin = arguments_.policy.margin, .watchdog = true, .silent = true};
    const Time since = earliest(grants_, &Grant::sent);
    kept_.push_back(engine().make<Lease>(policy, std::exchange(grants_, {}), since));
    kept_.back()->start();
  }

  /// All grants of this round. Ends the leases that kept them.
  std::vector<Grant> take_grants() {
    if (kept_.empty()) return std::exchange(grants_, {});
    std::vector<Grant> grants;
    for (const LeasePtr& lease : std::exchange(kept_, {})) {
      lease->close();
      grants.insert(grants.end(), lease->grants().begin(), lease->grants().end());
    }
    for (Grant& grant : std::exchange(grants_, {})) grants.push_back(std::move(grant));
    return grants;
  }

  void succeed() {
    // If it waited for later keys, the earlier ones have used up part of their TTL. So they are
    // renewed at once, and `max_hold` counts from now.
    const bool kept = !kept_.empty();
    const Time since = kept ? now() : earliest(grants_, &Grant::sent);
    LeasePolicy policy = arguments_.policy;
    policy.ttl = ttl();
    std::vector<Grant> grants = take_grants();
    // They came in any order, and the first one gives the Lock its name and token.
    std::sort(grants.begin(), grants.end(),
              [](const Grant& a, const Grant& b) { return a.claim->key < b.claim->key; });
    LeasePtr lease = engine().make<Lease>(policy, std::move(grants), since);
    lease->start();
    // The default TTL rises when the first connection shows that the server can fail over.
    if (kept || provisional_ || lease->grants().front().claim->mode.ttl < first_ttl())
      lease->top_up();
    retire();
    report(std::move(lease));
  }

  void start_over() {
    release(nullptr);
    worst_outcome_ = Outcome::granted;
    acquires_.clear();
    token_ = make_token(engine().options());
    ++round_;
    acquire_next();
  }

  void fail(Fault fault) {
    release(nullptr);
    retire();
    report(std::move(fault));
  }

  void release_then(Result<LeasePtr> result) {
    state_ = State::releasing;
    auto finish = [this, result = std::move(result)](const Result<bool>&) {
      retire();
      if (state_ != State::done) report(result);
    };
    grants_.empty() && kept_.empty() ? finish(true) : release(std::move(finish));
  }

  void release(Done<bool> done) {
    release_all(engine(), take_grants(), now() + first_ttl(), answer_by_, std::move(done));
  }

  void report(Result<LeasePtr> result) {
    state_ = State::done;
    std::exchange(done_, nullptr)(std::move(result));
  }

  const AcquireArguments& arguments_;
  Done<LeasePtr> done_;
  State state_ = State::acquiring;
  Time wait_until_{};
  Time answer_by_{};
  Time end_by_{};  // The wait and the timeout, and any restart grace that it has met.
  int late_grants_ = 0;
  bool provisional_ = false;  // One of the grants was.
  std::size_t round_ = 0;
  std::set<std::size_t> contested_;  // Indexes of keys.

  // This round.
  std::string token_;
  std::vector<KeyAcquire*> acquires_;  // By the key's index. Null once it has ended.
  std::size_t unfinished_ = 0;
  std::vector<Grant> grants_;   // Those that are not in `kept_`.
  std::vector<LeasePtr> kept_;  // For the keys that it holds while it waits for a later one.
  Outcome worst_outcome_ = Outcome::granted;
  std::uint32_t checks_seen_ = 0;  // `Engine::checks` at the last key's result.
  Fault fault_;
};

}  // namespace latchkey::detail
