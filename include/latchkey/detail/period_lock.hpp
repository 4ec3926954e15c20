#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/access.hpp>
#include <latchkey/detail/request.hpp>
#include <latchkey/lock.hpp>

namespace latchkey::detail {

/// Records that a period has had its run: a lock on a side key, which is left to expire shortly
/// before the next period. Unless it is kept, destroying it gives the period back.
class PeriodLock {
 public:
  /// Doesn't wait. Of `options`, only `owner` and `replicas` apply. No tolerance means a tenth of
  /// the period.
  PeriodLock(const Client& client, std::string_view name, Millis period,
             std::optional<Millis> tolerance, const LockOptions& options)
      : state_{Access::state(client)} {
    check_duration("the period", name, period);
    const Millis ttl = length(name, period, tolerance.value_or(period / 10));
    AcquireRequest request = Access::request(
        client, name, {.ttl = ttl, .owner = options.owner, .replicas = options.replicas}, {});
    request.keys.front() = state_->backend().side_key("once", request.keys.front());
    lock_ = LockAccess::acquire(client, std::move(request), {}, false);
  }

  /// False: the period is someone else's.
  [[nodiscard]] bool taken() const noexcept { return !lock_.token().empty(); }

  /// Marks the period as used. Only if it was taken, and only once.
  void keep() {
    const std::string name{name_of(state_->options(), LockAccess::claim(lock_).key)};
    const bool held = lock_.held();
    LockAccess::leave_to_expire(std::move(lock_));
    // Every hold must end with an event. One that has run out has already raised `lost`.
    if (held) state_->emit({.kind = Event::Kind::released, .name = name});
  }

 private:
  [[nodiscard]] Millis length(std::string_view name, Millis period, Millis tolerance) const {
    const std::string subject = "cannot run " + quote(name) + " once per " + in_millis(period);
    if (tolerance < Millis::zero() || tolerance > period - min_ttl) {
      reject(subject + ": the tolerance must be from 0 to the period less 10 ms");
    }
    const Millis ttl = period - tolerance;
    const Millis grace = state_->options().restart_grace;
    if (grace > Millis::zero() && ttl > grace) {
      reject(subject + ": a restart would forget the last run for longer than restart_grace (" +
             in_millis(grace) + ") covers; use a client without restart_grace");
    }
    const Backend& backend = state_->backend();
    if (const Millis longest = backend.longest_lease(ttl); longest > ttl && longest >= period) {
      throw Error{Errc::unsupported,
                  subject + ": " + backend.address() + " may keep a lease of " + in_millis(ttl) +
                      " for " + in_millis(longest) +
                      ", which would skip the next period; raise the period or the tolerance"};
    }
    return ttl;
  }

  std::shared_ptr<ClientState> state_;
  Lock lock_;
};

}  // namespace latchkey::detail
