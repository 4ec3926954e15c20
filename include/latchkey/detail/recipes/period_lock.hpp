#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/admin/keys.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/detail/lock/arguments.hpp>
#include <latchkey/detail/store/side_keys.hpp>
#include <latchkey/lock.hpp>

namespace latchkey::detail {

/// Records that a period has had its run, in locks on side keys that are left to expire shortly
/// before the next period. Unless it is kept, destroying it gives the period back.
///
/// - The *marker* is taken first, and decides which caller runs the job.
/// - The *shared marker* does the same among clients that split the key differently into prefix and
///   name, and so have different markers. Its owner is the marker's token and the size of the
///   prefix. It says nothing to clients with that prefix, so deleting their marker makes a run due.
/// - The *unfinished* key has that token in its name, and is released when the run has succeeded.
class PeriodLock {
 public:
  static constexpr std::string_view side_key_kind = "once";

  /// Doesn't wait. Of `options`, only `owner` and `replicas` apply. No tolerance means a tenth of
  /// the period.
  PeriodLock(const Client& client, std::string_view name, Millis period,
             std::optional<Millis> tolerance, const LockOptions& options)
      : client_{client},
        arguments_{Access::arguments(client, name,
                                     {.ttl = length(state(), name, period, tolerance),
                                      .watchdog = false,
                                      .owner = options.owner,
                                      .replicas = options.replicas},
                                     {})},
        key_{arguments_.keys.front()} {
    arguments_.keys.front() = key_of(state(), key_);
    arguments_.mode.marker = true;
    lock_ = LockAccess::acquire(client, arguments_, {}, false);
  }

  /// False: the period is someone else's.
  [[nodiscard]] bool taken() const noexcept { return marker_ || !lock_.empty(); }

  /// Marks the period as used, by a run that has failed unless `succeed` follows. False: a client
  /// with another prefix has used it. Only once, if it was taken, and with the job's lock held.
  [[nodiscard]] bool keep() {
    const std::string run{lock_.token()};
    Lock unfinished = take(unfinished_key(state(), key_, run), {});
    if (const std::string shared = shared_key(state(), key_); shared != arguments_.keys.front()) {
      const std::string owner = run + ' ' + prefix_size(state());
      Lock lock = take(shared, owner);
      if (lock.empty() && remove_if_own(shared)) lock = take(shared, owner);
      if (lock.empty()) return false;
      shared_marker_ = LockAccess::leave_to_expire(std::move(lock));
    }
    unfinished_ = LockAccess::leave_to_expire(std::move(unfinished));
    const bool held = lock_.held();
    marker_ = LockAccess::leave_to_expire(std::move(lock_));
    // Every hold must end with an event. One that has run out has already raised `lost`.
    if (held) state().emit({.kind = Event::Kind::released, .name = marker_name()});
    return true;
  }

  /// Records that the run has ended well. Before the job's lock is released.
  void succeed() noexcept { remove(unfinished_, "cannot record the end of the run"); }

  /// Undoes `keep`. A later run's marker is left alone. False, after a `release_failed` event, if
  /// the store hasn't confirmed it within the timeout.
  bool give_back() noexcept {
    constexpr std::string_view action = "cannot give back the period";
    if (!marker_) return false;
    const bool shared_removed = remove(shared_marker_, action);
    return remove(marker_, action) && shared_removed && remove(unfinished_, action);
  }

  static std::string shared_key(ClientState& state, std::string_view key) {
    return state.store().side_keys->shared_key(side_key_kind, key);
  }

  /// The token of the marker that a shared marker stands for, unless that has this client's prefix.
  static std::optional<std::string> foreign_run(const ClientState& state,
                                                const LockInfo::Holder& shared) {
    if (shared.owner.ends_with(' ' + prefix_size(state))) return std::nullopt;
    return shared.owner.substr(0, token_size);
  }

  /// None if `key` is free.
  static std::optional<LockInfo::Holder> holder_of(ClientState& state, const std::string& key) {
    LockInfo info = inspect_key(state, key);
    if (info.kind == LockInfo::Kind::free) return std::nullopt;
    return info.holders.empty() ? LockInfo::Holder{} : std::move(info.holders.front());
  }

  /// `run` is the marker's token.
  static std::string unfinished_key(ClientState& state, std::string_view key,
                                    const std::string& run) {
    return state.store().side_keys->shared_key("unfinished:" + run, key);
  }

  /// The marker's key, for the job whose lock is at `key`.
  static std::string key_of(ClientState& state, std::string_view key) {
    return state.store().side_keys->key(side_key_kind, key);
  }

  /// How long the marker lasts. Throws if the arguments are bad, or the store can't honour them.
  static Millis length(ClientState& state, std::string_view name, Millis period,
                       std::optional<Millis> given_tolerance) {
    check_duration("the period", name, period);
    const Millis tolerance = given_tolerance.value_or(period / 10);
    const std::string subject = "cannot run " + quote(name) + " once per " + in_millis(period);
    if (tolerance < Millis::zero() || tolerance > period - min_ttl) {
      reject(subject + ": the tolerance must be from 0 to the period less 10 ms");
    }
    const Millis ttl = period - tolerance;
    const Millis longest = state.store().side_keys->longest_life(ttl);
    if (longest > ttl && longest >= period) {
      throw Error{Errc::unsupported,
                  subject + ": " + state.address() + " may keep a lease of " + in_millis(ttl) +
                      " for " + in_millis(longest) +
                      ", which would skip the next period; raise the period or the tolerance"};
    }
    return ttl;
  }

 private:
  [[nodiscard]] ClientState& state() const { return *Access::state(client_); }

  [[nodiscard]] std::string marker_name() const {
    return std::string{name_of(state().options(), arguments_.keys.front())};
  }

  [[nodiscard]] Lock take(std::string key, std::string owner) const {
    AcquireArguments arguments{
        {std::move(key)}, std::move(owner), arguments_.mode, arguments_.policy};
    arguments.mode.marker = false;
    arguments.policy.silent = true;
    return LockAccess::acquire(client_, std::move(arguments), {}, false);
  }

  static std::string prefix_size(const ClientState& state) {
    return std::to_string(state.options().prefix.size());
  }

  /// False if the shared marker is another prefix's.
  [[nodiscard]] bool remove_if_own(const std::string& key) const {
    const auto holder = holder_of(state(), key);
    if (holder && foreign_run(state(), *holder)) return false;
    if (holder) break_key(state(), key, holder->token, {.keep_out = false});
    return true;
  }

  bool remove(const LeasePtr& lease, std::string_view action) const noexcept {
    if (!lease || generation_ != fork_generation()) return !lease;
    const Result<bool> result = state().remove_marker(*lease);
    const Fault* fault = std::get_if<Fault>(&result);
    if (fault == nullptr) return true;
    const Error error = state().error(action, key_, *fault);
    state().emit({.kind = Event::Kind::release_failed,
                  .name = marker_name(),
                  .message = std::string{error.message()}});
    return false;
  }

  Client client_;
  AcquireArguments arguments_;  // For the marker.
  std::string key_;             // The job's.
  unsigned generation_ = fork_generation();
  Lock lock_;  // The marker, until it is kept.
  LeasePtr marker_;
  LeasePtr shared_marker_;
  LeasePtr unfinished_;
};

}  // namespace latchkey::detail
