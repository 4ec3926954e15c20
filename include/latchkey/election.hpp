#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/detail/recipes/outage.hpp>
#include <latchkey/detail/store/placeholder.hpp>
#include <latchkey/error.hpp>
#include <latchkey/inspect.hpp>
#include <latchkey/leadership.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/options.hpp>

namespace latchkey {

/// Who led an Election when the store was asked.
struct Leader {
  std::string value = {};  ///< What it campaigned with.
  std::string token = {};  ///< Differs from one term to the next, even if the value doesn't.

  /// Whether it is the same term.
  bool operator==(const Leader&) const = default;
};

/// Chooses one leader among the candidates for `name`. The leader holds a renewed, fenced Lock on
/// that name, whose owner is its value.
///
/// - It is a copyable, thread-safe handle with no state and no thread of its own.
/// - `campaign` and `observe` block until they are stopped, through any outage, also at start-up,
///   and while the server is full or can't save. Errors that waiting won't cure, such as `denied`,
///   are thrown.
/// - Candidates lead in order of arrival: at once after a resignation, and within the TTL of a
///   crash.
/// - It is not reentrant: a leader that campaigns again queues behind itself.
class Election {
 public:
  /// No I/O. `watchdog`, `fencing` and `owner` are set for you. Throws `invalid_argument` for a bad
  /// name or option.
  Election(const Client& client, StringView name, LockOptions options = {})
      : client_{client}, name_{name}, options_{std::move(options)} {
    options_.watchdog = true;
    options_.fencing = true;
    detail::Access::arguments(client_, name_, options_, {});
  }

  /// Waits to be elected. Empty only if `stop` fires first, so a lifelong candidate is
  /// `while (auto leadership = election.campaign(value, stop)) lead(*leadership);`.
  /// The value is at most 64 KiB of any bytes.
  CampaignResult campaign(StringView value, std::stop_token stop = {}) const {
    LockOptions options = options_;
    options.owner = value;
    auto arguments = detail::Access::arguments(client_, name_, std::move(options), detail::forever);
    arguments.policy.long_lived = true;
    do {
      Lock lock;
      detail::unless_outage(
          [&] { lock = detail::LockAccess::acquire(client_, arguments, stop, false); });
      if (lock) return CampaignResult{Leadership{std::move(lock), stop}};
    } while (pause(retry_pause, stop));
    return {};
  }

  /// One request; empty if nobody leads. For finding the leader, never for acting as one.
  [[nodiscard]] std::optional<Leader> leader() const {
    LockInfo info = inspect(client_, name_);
    if (info.kind != LockInfo::Kind::exclusive || info.holders.empty()) return std::nullopt;
    LockInfo::Holder& holder = info.holders.front();
    if (holder.token.starts_with(detail::placeholder_mark)) return std::nullopt;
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

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
