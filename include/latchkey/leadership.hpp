#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/lock.hpp>

namespace latchkey {

/// One term as leader, renewed until it is lost, resigned or destroyed. Any thread may call any
/// member but assignment and the destructor. One that was moved from leads nothing.
class [[nodiscard]] Leadership {
 public:
  /// As `Lock::held()`: no I/O, and once false it stays false.
  [[nodiscard]] bool held() const noexcept { return term_ && term_->lock.held(); }

  /// Above that of every earlier leader. Send it with each write.
  [[nodiscard]] std::int64_t fence() const noexcept { return fence_; }

  /// Fires when the leader's work should end: on loss, on resigning, or when the campaign's own
  /// token fires. In that last case the term goes on, so that the work can wind down under it.
  [[nodiscard]] std::stop_token stop_token() const noexcept {
    if (!term_) return {};
    detail::LockAccess::note_asked(term_->lock);
    return term_->over.get_token();
  }

  /// Fires only if the term is lost or runs out, as `Lock::lost()` does. A leader that is winding
  /// its work down after `stop_token()` must stop at once when this fires.
  [[nodiscard]] std::stop_token lost() const {
    return term_ ? term_->lock.lost() : std::stop_token{};
  }

  /// Fires `stop_token()`, and then hands over to the next candidate, as `Lock::release()` does.
  ReleaseResult resign() noexcept {
    if (!term_) return ReleaseResult::not_held;
    detail::LockAccess::note_asked(term_->lock);
    return term_->end();
  }

 private:
  friend class Election;

  struct ForwardStop {
    std::stop_source target;
    // On a copy, because a callback may destroy the Leadership.
    void operator()() const { std::stop_source{target}.request_stop(); }
  };

  struct Term {
    Term(Lock won, const std::stop_token& stop)
        : lock{std::move(won)},
          on_loss{detail::LockAccess::watch(lock), ForwardStop{over}},
          on_stop{stop, ForwardStop{over}} {}
    Term(const Term&) = delete;
    Term& operator=(const Term&) = delete;
    ~Term() { end(); }

    ReleaseResult end() noexcept {
      over.request_stop();
      return detail::LockAccess::release(lock);
    }

    Lock lock;
    std::stop_source over;
    std::stop_callback<ForwardStop> on_loss;
    std::stop_callback<ForwardStop> on_stop;
  };

  Leadership(Lock lock, const std::stop_token& stop)
      : fence_{lock.fence()}, term_{std::make_unique<Term>(std::move(lock), stop)} {}

  std::int64_t fence_;
  std::unique_ptr<Term> term_;
};

/// What `Election::campaign` returns: a Leadership, or nothing if the campaign was stopped.
class [[nodiscard]] CampaignResult {
 public:
  /// Nothing.
  CampaignResult() noexcept = default;

  /// Whether it has a Leadership, which may have ended since.
  explicit operator bool() const& noexcept { return leadership_.has_value(); }
  /// Keep it in a variable. In `if (election.campaign(me)) job();` the term would end before the
  /// job begins.
  explicit operator bool() const&& = delete;

  // NOLINTBEGIN(bugprone-unchecked-optional-access): as with std::optional, the caller checks.
  /// Only if it has one.
  Leadership& operator*() & noexcept { return *leadership_; }
  /// Only if it has one.
  const Leadership& operator*() const& noexcept { return *leadership_; }
  /// Only if it has one.
  Leadership&& operator*() && noexcept { return std::move(*leadership_); }
  /// Only if it has one.
  Leadership* operator->() noexcept { return &*leadership_; }
  /// Only if it has one.
  const Leadership* operator->() const noexcept { return &*leadership_; }
  // NOLINTEND(bugprone-unchecked-optional-access)

 private:
  friend class Election;

  explicit CampaignResult(Leadership leadership) noexcept : leadership_{std::move(leadership)} {}

  std::optional<Leadership> leadership_;
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
