#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/outage.hpp>
#include <latchkey/error.hpp>
#include <latchkey/inspect.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/options.hpp>

namespace latchkey {

/// Who led an Election when the store was asked.
struct Leader {
  std::string value = {};  ///< What it campaigned with.
  std::string token = {};  ///< Differs from one term to the next, even if the value doesn't.

  bool operator==(const Leader&) const = default;
};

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
    return term_ ? term_->over.get_token() : std::stop_token{};
  }

  /// Fires `stop_token()`, and then hands over to the next candidate, as `Lock::release()` does.
  ReleaseResult resign() noexcept { return term_ ? term_->end() : ReleaseResult::not_held; }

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
          on_loss{lock.lost(), ForwardStop{over}},
          on_stop{stop, ForwardStop{over}} {}
    Term(const Term&) = delete;
    Term& operator=(const Term&) = delete;
    ~Term() { end(); }

    ReleaseResult end() noexcept {
      over.request_stop();
      return lock.release();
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

namespace detail {

/// A `std::optional<Leadership>` that warns when a temporary is tested, as in
/// `if (election.campaign(me)) job();`, where the term would end before the job begins.
struct OptionalLeadership : std::optional<Leadership> {
  using optional::optional;
  OptionalLeadership() = default;
  OptionalLeadership(optional&& other) noexcept : optional{std::move(other)} {}

  [[nodiscard]] bool has_value() const& noexcept { return optional::has_value(); }
  explicit operator bool() const& noexcept { return has_value(); }
  Leadership* operator->() & noexcept { return optional::operator->(); }
  const Leadership* operator->() const& noexcept { return optional::operator->(); }

  LATCHKEY_DETAIL_ON_TEMPORARY bool has_value() const&& noexcept { return has_value(); }
  LATCHKEY_DETAIL_ON_TEMPORARY explicit operator bool() const&& noexcept { return has_value(); }
  LATCHKEY_DETAIL_ON_TEMPORARY Leadership* operator->() && noexcept { return operator->(); }
  LATCHKEY_DETAIL_ON_TEMPORARY friend bool operator==(OptionalLeadership&& temporary,
                                                      std::nullopt_t) noexcept {
    return !temporary;
  }
};

}  // namespace detail

/// Chooses one leader among the candidates for `name`. The leader holds a renewed, fenced Lock on
/// that name, whose owner is its value.
///
/// - It is a copyable, thread-safe handle with no state and no thread of its own.
/// - `campaign` and `observe` block until they are stopped, through any outage, also at start-up.
///   Errors that waiting won't cure, such as `denied`, are thrown.
/// - Candidates lead in order of arrival: at once after a resignation, and within the TTL of a
///   crash.
/// - It is not reentrant: a leader that campaigns again queues behind itself.
class Election {
 public:
  /// No I/O. `watchdog`, `fencing` and `owner` are set for you. Throws `invalid_argument` for a bad
  /// name or option.
  Election(const Client& client, detail::StringView name, LockOptions options = {})
      : client_{client}, name_{name}, options_{std::move(options)} {
    options_.watchdog = true;
    options_.fencing = true;
    detail::Access::request(client_, name_, options_, {});
  }

  /// Waits to be elected. Empty only if `stop` fires first, so a lifelong candidate is
  /// `while (auto leadership = election.campaign(value, stop)) lead(*leadership);`.
  /// The result is a `std::optional<Leadership>`. The value is at most 64 KiB of any bytes.
  [[nodiscard]] detail::OptionalLeadership campaign(detail::StringView value,
                                                    std::stop_token stop = {}) const {
    LockOptions options = options_;
    options.owner = value;
    do {
      Lock lock;
      detail::unless_outage(
          [&] { lock = Lock::try_acquire_for(client_, name_, detail::forever, options, stop); });
      if (lock) return Leadership{std::move(lock), stop};
    } while (pause(retry_pause, stop));
    return std::nullopt;
  }

  /// One request; empty if nobody leads. For finding the leader, never for acting as one.
  [[nodiscard]] std::optional<Leader> leader() const {
    LockInfo info = inspect(client_, name_);
    if (info.kind != LockInfo::Kind::exclusive || info.holders.empty()) return std::nullopt;
    LockInfo::Holder& holder = info.holders.front();
    return Leader{std::move(holder.owner), std::move(holder.token)};
  }

  /// Calls `on_change` on this thread with the present leader, and then with each change, until
  /// `stop` fires. It asks every `interval`, so it can miss a shorter term, and it says nothing
  /// during an outage. An exception from `on_change` passes through.
  void observe(const std::function<void(const std::optional<Leader>&)>& on_change,
               std::stop_token stop,
               std::chrono::milliseconds interval = std::chrono::milliseconds{250}) const {
    detail::check_duration("the interval", name_, interval);
    std::optional<Leader> last;
    bool told = false;
    for (bool going = !stop.stop_requested(); going; going = pause(interval, stop)) {
      std::optional<Leader> present;
      if (!detail::unless_outage([&] { present = leader(); }) || (told && present == last))
        continue;
      last = std::move(present);
      told = true;
      on_change(last);
    }
  }

 private:
  static constexpr std::chrono::milliseconds retry_pause{100};

  /// False, and at once, when `stop` fires.
  static bool pause(std::chrono::milliseconds length, const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock guard{mutex};
    return !std::condition_variable_any{}.wait_for(guard, stop, length,
                                                   [&stop] { return stop.stop_requested(); });
  }

  Client client_;
  std::string name_;
  LockOptions options_;
};

}  // namespace latchkey
