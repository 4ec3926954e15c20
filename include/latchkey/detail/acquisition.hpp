#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/detail/engine.hpp>
#include <latchkey/detail/key_acquire.hpp>
#include <latchkey/detail/lease.hpp>
#include <latchkey/detail/request.hpp>

namespace latchkey::detail {

/// Null: busy.
using LeasePtr = std::shared_ptr<Lease>;

/// Turns an order into a lease on all of its keys, or leaves none held.
///
/// Several keys are first tried all at once, without waiting. If one is busy they are all given
/// back and then taken in sorted order, so nobody ever waits for a key while holding a later one.
/// Each such round has a token of its own.
class Acquisition final : public Operation {
 public:
  /// `order` must live until `done` is called. Cancellation is a fault with `Errc::cancelled`.
  Acquisition(Engine& engine, const AcquireRequest& order, Done<LeasePtr> done)
      : Operation{engine}, order_{order}, done_{std::move(done)} {}

  void start(std::string token) {
    const Time time = now();
    wait_until_ = time + order_.wait;
    answer_by_ = time + engine().timeout();
    token_ = std::move(token);
    if (order_.keys.size() == 1) return bid(0, wait_until_);
    for (std::size_t index = 0; index < order_.keys.size(); ++index) bid(index, time);
  }

  /// Only before `done` is called.
  void cancel() {
    if (std::exchange(cancelled_, true)) return;
    if (open_bids_ == 0) return finish(cancellation());
    for (KeyAcquire* open : bids_) {
      if (open != nullptr) open->cancel();
    }
  }

 private:
  using Outcome = KeyAcquire::Outcome;
  static constexpr int late_grants_allowed = 3;

  static Fault cancellation() { return {Errc::cancelled, "the wait was cancelled"}; }

  void bid(std::size_t index, Time wait_until) {
    auto claim =
        engine().backend().make_claim({order_.keys[index], token_, order_.owner, order_.mode});
    const KeyAcquire::Limits limits{wait_until, answer_by_, order_.terms.margin};
    const auto on_done = [this, index, slot = bids_.size()](KeyAcquire::Verdict verdict) {
      bids_[slot] = nullptr;
      on_verdict(index, std::move(verdict));
    };
    bids_.push_back(engine().make<KeyAcquire>(std::move(claim), limits, on_done).get());
    ++open_bids_;
    bids_.back()->start();
  }

  void on_verdict(std::size_t index, KeyAcquire::Verdict verdict) {
    waited_ = verdict.waited;
    if (verdict.outcome != Outcome::granted) {
      if (setback_ != Outcome::failed && setback_ != Outcome::busy) setback_ = verdict.outcome;
      if (verdict.outcome == Outcome::failed) {
        setback_ = Outcome::failed;
        fault_ = std::move(verdict.fault);
        // The message's subject is the first name.
        if (index > 0)
          fault_.cause.insert(0, "with " + quote(engine().name_of(order_.keys[index])) + ": ");
      }
    } else if (lease_) {
      lease_->add(std::move(verdict.grant));
    } else {
      lease_ = engine().make<Lease>(order_.terms, std::move(verdict.grant));
    }
    if (--open_bids_ == 0) decide();
  }

  void decide() {
    if (cancelled_) return abandon(cancellation());
    if (setback_ == Outcome::failed) return abandon(std::move(fault_));
    answer_by_ = wait_until_ + engine().timeout();

    if (setback_ == Outcome::granted && lease_->held()) {
      if (lease_->grants().size() == order_.keys.size()) {
        lease_->begin();
        return finish(std::move(lease_));
      }
      lease_->keep_while_gathering();
      return bid(lease_->grants().size(), wait_until_);
    }

    const bool waiting = now() < wait_until_;
    if (setback_ == Outcome::busy) return waiting ? start_over() : give_back(LeasePtr{});
    // Keys that were lost while it waited for another say nothing against the TTL.
    if (setback_ == Outcome::spent ||
        (waiting && (waited_ || ++late_grants_ < late_grants_allowed))) {
      return start_over();
    }
    give_back(Fault{Errc::unavailable,
                    "it was granted, but the lease was over before the call could return it; the "
                    "TTL (" +
                        in_millis(order_.mode.ttl) + ") is too short for this connection"});
  }

  void start_over() {
    drop_lease(nullptr);
    setback_ = Outcome::granted;
    bids_.clear();
    token_ = random_uuid();
    bid(0, wait_until_);
  }

  /// Ends at once, and releases in the background.
  void abandon(Fault fault) {
    drop_lease(nullptr);
    finish(std::move(fault));
  }

  /// Releases, and then ends.
  void give_back(Result<LeasePtr> result) {
    if (!lease_) return finish(std::move(result));
    releasing_ = true;
    drop_lease([this, result = std::move(result)](const Result<bool>&) {
      releasing_ = false;
      done_ ? finish(result) : retire();
    });
  }

  void drop_lease(Done<bool> done) {
    if (!lease_) return;
    lease_->close();
    std::exchange(lease_, nullptr)->release(answer_by_, std::move(done));
  }

  void finish(Result<LeasePtr> result) {
    if (!releasing_) retire();
    std::exchange(done_, nullptr)(std::move(result));
  }

  const AcquireRequest& order_;
  Done<LeasePtr> done_;
  std::string token_;
  Time wait_until_{};
  Time answer_by_{};
  std::vector<KeyAcquire*> bids_;  // Null after the verdict.
  std::size_t open_bids_ = 0;
  LeasePtr lease_;
  Outcome setback_ = Outcome::granted;  // The worst verdict of this round.
  Fault fault_;
  int late_grants_ = 0;
  bool waited_ = false;  // The last verdict was a grant after a wait.
  bool cancelled_ = false;
  bool releasing_ = false;
};

}  // namespace latchkey::detail
