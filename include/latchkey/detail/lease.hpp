#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/detail/all_of.hpp>
#include <latchkey/detail/deadline.hpp>
#include <latchkey/detail/engine.hpp>
#include <latchkey/detail/key_acquire.hpp>
#include <latchkey/detail/release.hpp>

namespace latchkey::detail {

/// Granted keys under one deadline: renews them, notices their loss, and releases them. This is the
/// watchdog; a lease with nothing to renew or announce sets no timer and so needs no thread.
class Lease final : public Operation {
 public:
  Lease(Engine& engine, LeasePolicy terms, Grant grant)
      : Operation{engine},
        terms_{terms},
        since_{grant.sent},
        end_{grant.end},
        deadline_{grant.end - terms.margin},
        written_off_{drift(grant.claim->mode.ttl)},
        longest_{grant.claim->mode.ttl} {
    grants_.push_back(std::move(grant));
  }

  /// Any thread.
  [[nodiscard]] Duration remaining() const noexcept { return deadline_.remaining(now()); }
  [[nodiscard]] bool held() const noexcept { return remaining() > Duration::zero(); }
  [[nodiscard]] bool closed() const noexcept { return closed_; }
  /// Any thread, for the claims and the fences, once the lease has begun.
  [[nodiscard]] const std::vector<Grant>& grants() const { return grants_; }
  [[nodiscard]] Time since() const { return since_; }

  void add(Grant grant) {
    since_ = std::min(since_, grant.sent);
    end_ = std::min(end_, grant.end);
    grants_.push_back(std::move(grant));
    deadline_.move_to(end_ - terms_.margin, now());
  }

  /// Keeps the keys alive, whatever the terms, while their owner waits for more.
  void keep_while_gathering() {
    if (!std::exchange(gathering_, true)) plan_renewal(since_);
    schedule();
  }

  /// The user has it from now on.
  void begin() {
    begun_ = true;
    renew_at_ = never;
    if (std::exchange(gathering_, false)) {
      since_ = now();
      renew_at_ = since_;
      aged_ = true;
    } else if (terms_.watchdog) {
      plan_renewal(since_);
    }
    const ClientOptions& options = engine().options();
    if (options.on_event && options.long_hold > Millis::zero()) {
      warn_at_ = since_ + clamped(options.long_hold);
    }
    schedule();
  }

  /// A token that is stopped on loss; none if that has already happened.
  std::optional<std::stop_token> watch() {
    expire_if_due();
    if (lost_) return std::nullopt;
    if (!on_loss_.stop_possible()) on_loss_ = std::stop_source{};
    schedule();
    return on_loss_.get_token();
  }

  /// One attempt to make the lease last `ttl` from now, within `max_hold`. False: it is lost.
  void renew(Millis ttl, Duration patience, Done<bool> done) {
    expire_if_due();
    if (lost_ || closed_)
      return engine().scheduler().defer([done = std::move(done)] { done(false); });

    const Time sent = now();
    ttl = within_cap(ttl, sent);
    longest_ = std::max(longest_, ttl);
    const bool check = ttl == Millis::zero();
    const Renewal renewal{check ? std::chrono::floor<Millis>(expiry() - sent) : ttl, patience,
                          check};
    ++rounds_;
    const auto tally = std::make_shared<AllOf>(grants_.size(), std::move(done));
    for (std::size_t index = 0; index < grants_.size(); ++index) {
      engine().backend().renew(grants_[index].claim, renewal,
                               [this, tally, index, sent, ttl](const Result<Renewed>& result) {
                                 on_renewed(*tally, index, sent, ttl, result);
                               });
    }
  }

  void check() override {
    if (renewing_ || failing_ || lost_ || closed_) return;
    renew_at_ = now();
    schedule();
  }

  enum class Closing { held, lost, closed_before };

  /// Ends the hold and all renewal, and leaves the keys to expire.
  Closing close() {
    if (closed_) return Closing::closed_before;
    expire_if_due();
    closed_ = true;
    deadline_.end();
    timer_.cancel();
    if (rounds_ == 0) retire();
    return lost_ ? Closing::lost : Closing::held;
  }

  /// Removes the keys from the store. `done` is as for Release.
  void release(Time report_by, Done<bool> done) {
    const Time expiry = now() + longest_;
    if (done && grants_.size() > 1) {
      done = [tally =
                  std::make_shared<AllOf>(grants_.size(), std::move(done))](Result<bool> result) {
        if (tally->count(result)) tally->report(true);
      };
    }
    for (const Grant& grant : grants_) {
      engine().make<Release>(grant.claim, expiry, report_by, done)->start();
    }
  }

 private:
  [[nodiscard]] bool kept_alive() const { return gathering_ || terms_.watchdog; }

  /// Zero, which only checks, once the lease reaches `max_hold`.
  [[nodiscard]] Millis within_cap(Millis ttl, Time time) const {
    if (gathering_) return std::min(ttl, grants_.front().claim->mode.ttl);
    if (at_cap()) return Millis::zero();
    return std::clamp(std::chrono::floor<Millis>(since_ + terms_.max_hold - time), Millis::zero(),
                      ttl);
  }

  /// `max_hold` counts from the end of gathering.
  [[nodiscard]] bool at_cap() const {
    return !gathering_ && expiry() + Millis{1} >= since_ + terms_.max_hold;
  }

  void on_renewed(AllOf& tally, std::size_t index, Time sent, Millis ttl,
                  const Result<Renewed>& result) {
    const Renewed* kept = std::get_if<Renewed>(&result);
    if (kept != nullptr && kept->held) {
      grants_[index].end =
          std::max(grants_[index].end, std::min(sent + ttl - drift(ttl), kept->limit));
    } else if (kept != nullptr) {
      lose("the store no longer has it: it was deleted, evicted, or lost in a restart or failover");
    } else if (ttl > Millis::zero() && std::get<Fault>(result).may_have_run) {
      in_doubt_ = true;
    }
    if (!tally.count(kept != nullptr ? Result<bool>{kept->held} : std::get<Fault>(result))) return;

    if (--rounds_ == 0 && closed_) retire();
    const auto earlier = [](const Grant& a, const Grant& b) { return a.end < b.end; };
    const Time new_end = std::min_element(grants_.begin(), grants_.end(), earlier)->end;
    if (deadline_.move_to(new_end - terms_.margin, now()) && new_end > end_) {
      end_ = new_end;
      written_off_ = drift(ttl);
    }
    expire_if_due();
    schedule();
    tally.report(!lost_ && !closed_);
  }

  void on_timer() {
    expire_if_due();
    const Time time = now();
    if (lost_) {
      // A renewal may have run unseen. Not earlier: the holder may use its margin to stop.
      if (time < expiry()) return;
      timer_.cancel();
      return release(never, nullptr);
    }
    if (time >= warn_at_) {
      warn_at_ = never;
      report(Event::Kind::long_hold, "still holding", "for " + in_millis(time - since_));
    }
    if (time >= renew_at_ && !renewing_) renew_unprompted(time);
    schedule();
  }

  void renew_unprompted(Time time) {
    renew_at_ = never;
    renewing_ = true;
    const bool extend = kept_alive() || aged_;
    // Giving up on a silent request is worth it only while a retry could still save the lease.
    const Duration half = remaining() / 2;
    const bool hurry = extend && !at_cap() && half > Millis{20};
    const Duration patience = hurry ? std::min(engine().timeout(), half) : engine().timeout();
    renew(extend ? terms_.ttl : Millis::zero(), patience,
          [this, time, aged = aged_](Result<bool> result) {
            renewing_ = false;
            if (lost_ || closed_) return;
            if (const Fault* fault = std::get_if<Fault>(&result)) {
              plan_retry(*fault);
            } else {
              failing_ = false;
              backoff_.reset();
              if (aged) aged_ = false;
              if (kept_alive()) plan_renewal(time);
            }
            schedule();
          });
  }

  void plan_renewal(Time last) {
    const Duration interval = Duration{terms_.ttl} / 3;
    const Time due = std::min(last + interval, at_cap() ? never : now() + remaining() * 2 / 3);
    // On a grid, so that leases which are due at about the same time go out in one write.
    const Duration step = std::min<Duration>(interval / 64, Millis{10});
    renew_at_ = due - due.time_since_epoch() % step;
  }

  void plan_retry(const Fault& fault) {
    if (!std::exchange(failing_, true))
      report(Event::Kind::renewal_failed, "cannot renew", fault.cause);
    // In an outage, many leases retry less often each, or retrying would fill a core.
    const Duration crowd =
        std::chrono::microseconds{20} * static_cast<Duration::rep>(engine().operations());
    const Duration limit = std::min(std::max<Duration>(crowd, Millis{200}), remaining() / 4);
    renew_at_ = now() + backoff_.next(std::max<Duration>(limit, Millis{1}));
  }

  void expire_if_due() {
    if (lost_ || closed_ || held()) return;
    lose(at_cap() ? "it reached max_hold" : "the lease ran out before it was renewed or released");
  }

  void lose(const std::string& why) override {
    if (lost_ || closed_) return;
    lost_ = true;
    deadline_.end();
    if (on_loss_.stop_possible()) engine().outbox().announce_loss(on_loss_);
    report(Event::Kind::lost, "lost", why);
    timer_.set(expiry());
  }

  /// When the store drops the keys if no renewal has run since the last confirmed one.
  [[nodiscard]] Time expiry() const { return end_ + written_off_; }

  void schedule() {
    if (closed_ || lost_) return;
    const bool watched = kept_alive() || on_loss_.stop_possible() || in_doubt_;
    timer_.set(std::min(
        {renewing_ ? never : renew_at_, warn_at_, watched ? end_ - terms_.margin : never}));
  }

  void report(Event::Kind kind, std::string_view action, const std::string& why) const {
    if (!begun_ || !engine().options().on_event) return;
    const std::string& key = grants_.front().claim->key;
    engine().report({.kind = kind,
                     .name = std::string{engine().name_of(key)},
                     .message = engine().subject(action, key) + ": " + why,
                     .held = now() - since_});
  }

  LeasePolicy terms_;
  std::vector<Grant> grants_;
  Time since_;
  Time end_;  // The earliest of the grants' ends.
  Deadline deadline_;
  Duration written_off_;  // For drift, from the lease that set end_.
  Millis longest_;        // The longest TTL ever sent.
  Time renew_at_ = never;
  Time warn_at_ = never;
  Timer timer_{engine().scheduler(), [this] { on_timer(); }};
  std::stop_source on_loss_{std::nostopstate};
  Backoff backoff_;
  int rounds_ = 0;         // Calls of renew() that await replies.
  bool renewing_ = false;  // One of them is our own.
  bool failing_ = false;
  bool in_doubt_ = false;  // The keys may outlast the deadline, and must then be released.
  bool gathering_ = false;
  bool aged_ = false;  // The first keys were gathered a while ago, and are owed a whole TTL.
  bool begun_ = false;
  bool lost_ = false;
  std::atomic<bool> closed_ = false;
};

}  // namespace latchkey::detail
