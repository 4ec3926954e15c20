#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/detail/client/lock_access.hpp>
#include <latchkey/detail/recipes/period_keys.hpp>
#include <latchkey/detail/recipes/schedule.hpp>
#include <latchkey/detail/store/shortcuts.hpp>

namespace latchkey::detail {

/// The right to run a job in the present period. The caller takes this, then the job's lock, and
/// then calls `keep`. Until then, destroying it gives the period back.
class PeriodLock {
 public:
  /// No I/O. Of `options`, only `owner` and `replicas` apply. Throws if the arguments are bad, or
  /// the store can't honour them.
  PeriodLock(const Client& client, std::string_view name, Schedule schedule,
             const LockOptions& options)
      : client_{client},
        schedule_{schedule},
        job_{Access::arguments(client, name, {.owner = options.owner, .replicas = options.replicas},
                               {})},
        keys_{client, name} {
    const Millis longest = state().store().side_keys->longest_life(schedule.window());
    if (longest <= schedule.window() || longest < schedule.period) return;
    throw Error{Errc::unsupported,
                schedule.subject(name) + ": " + state().address() + " may keep a lease of " +
                    in_millis(schedule.window()) + " for " + in_millis(longest) +
                    ", which would skip the next period; raise the period or the tolerance"};
  }

  [[nodiscard]] const PeriodKeys& keys() const { return keys_; }
  /// As `is_due` found it.
  [[nodiscard]] const PeriodState& last() const { return last_; }

  /// Reads the store, and says whether a run may start.
  [[nodiscard]] bool is_due() {
    last_ = keys_.read();
    if (!last_.record || !last_.recorded() || last_.record->period == schedule_.period)
      return !last_.marker;
    // The period has changed, so the marker's life says nothing, unless it was cut short.
    const RunRecord& record = *last_.record;
    const bool was_reset =
        !last_.marker && last_.age < record.marker_life - drift(record.marker_life);
    if (was_reset || last_.age >= schedule_.window()) return true;
    if (!last_.marker) {
      mark_rest_of_longer_period(record);
      last_ = keys_.read();
    }
    return false;
  }

  /// Takes the marker, once `is_due` has said yes. False: another caller was first.
  [[nodiscard]] bool take() {
    if (last_.marker) remove_holder(state(), *last_.marker);
    started_ = state().now();
    if (last_.record) {
      const Millis age = last_.age + std::chrono::round<Millis>(started_ - last_.read_at);
      const bool same_period = last_.record->period == schedule_.period;
      late_ = schedule_.lateness(same_period ? age + last_.record->late : age);
    }
    lock_ = try_lock(keys_.marker(), job_.owner, schedule_.marker_life(late_), true);
    return !lock_.empty();
  }

  /// Marks the period as used, by a run that has failed unless `succeed` follows. False: another
  /// run has come in between. Only once, and with the job's lock held.
  [[nodiscard]] bool keep() { return record_run(lock_, job_.owner); }

  /// Null if the store has none. In the job lock's `Mode::custom`, it replaces `is_due` and `take`.
  [[nodiscard]] std::shared_ptr<RunStart> shortcut() const {
    Shortcuts* shortcuts = state().store().shortcuts.get();
    if (shortcuts == nullptr) return nullptr;
    return shortcuts->start_run({keys_.marker(), keys_.record(), keys_.unfinished(),
                                 keys_.starting(), schedule_.period, schedule_.tolerance,
                                 schedule_.record_life(), RunRecord::wall_clock()});
  }

  /// As `keep`, after the shortcut has granted the job's lock.
  void keep(RunStart& start) {
    marker_ = state().leave_to_expire(start.marker, start.sent);
    state().leave_to_expire(start.record, start.sent);
    unfinished_ = state().leave_to_expire(start.unfinished, start.sent);
    start.kept = by_shortcut_ = true;
  }

  /// Records that the run has ended well. Before the job's lock is released.
  void succeed() noexcept {
    if (!by_shortcut_ || generation_ != fork_generation())
      return remove(unfinished_, "cannot record the end of the run");
    // Such a store answers in order, so the wait for the job's lock covers this too.
    state().start_removing_marker(*unfinished_);
  }

  /// Lets the next call run the job again. A later run's marker is left alone.
  void give_back() noexcept { remove(marker_, "cannot give back the period"); }

  /// A lock on one of the job's side keys. It raises no events, and is not renewed.
  [[nodiscard]] Lock try_lock(std::string key, std::string owner, Millis ttl,
                              bool marker = false) const {
    AcquireArguments arguments{
        {std::move(key)}, std::move(owner), job_.mode, {.ttl = ttl, .silent = true}};
    arguments.mode.ttl = ttl;
    arguments.mode.may_be_provisional = false;
    arguments.mode.marker = marker;
    arguments.policy.shown_key = std::make_shared<const std::string>(keys_.job());
    return LockAccess::acquire(client_, std::move(arguments), {}, false);
  }

 private:
  [[nodiscard]] ClientState& state() const { return *Access::state(client_); }

  static std::string_view run_of(const PeriodState& period) {
    return period.record ? std::string_view{period.record->run} : std::string_view{};
  }

  [[nodiscard]] Lock replace(const std::optional<HeldKey>& old, std::string key, std::string owner,
                             Millis ttl) const {
    if (old) remove_holder(state(), *old);
    return try_lock(std::move(key), std::move(owner), ttl);
  }

  bool record_run(Lock& marker, const std::string& owner) {
    const PeriodState present = keys_.read();
    if (present.record && run_of(present) != run_of(last_)) return false;
    const std::string run{marker.token()};
    Lock unfinished = replace(present.unfinished, keys_.unfinished(), run, schedule_.record_life());
    const Millis age = std::chrono::round<Millis>(state().now() - started_);
    const RunRecord record{run,
                           static_cast<std::int64_t>(state().options().prefix.size()),
                           schedule_.period,
                           schedule_.record_life() + age,
                           schedule_.marker_life(late_),
                           late_,
                           RunRecord::wall_clock() - age,
                           owner};
    LockAccess::leave_to_expire(
        replace(present.record_key, keys_.record(), record.text(), schedule_.record_life()));
    unfinished_ = LockAccess::leave_to_expire(std::move(unfinished));
    marker_ = LockAccess::leave_to_expire(std::move(marker));
    return true;
  }

  /// Writes the last run's keys anew, as if it had had this period.
  void mark_rest_of_longer_period(const RunRecord& record) {
    started_ = last_.read_at - last_.age;
    Lock marker = try_lock(keys_.marker(), record.owner,
                           std::max(schedule_.window() - last_.age, min_ttl), true);
    const Lock job = marker ? try_lock(keys_.job(), job_.owner, job_.mode.ttl) : Lock{};
    const bool succeeded = !last_.unfinished || last_.unfinished->holder.owner != record.run;
    if (job && record_run(marker, record.owner) && succeeded) succeed();
  }

  void remove(const LeasePtr& lease, std::string_view action) const noexcept {
    if (!lease || generation_ != fork_generation()) return;
    const Result<bool> result = state().remove_marker(*lease);
    if (const Fault* fault = std::get_if<Fault>(&result)) {
      state().emit({.kind = Event::Kind::release_failed,
                    .name = std::string{name_of(state().options(), keys_.job())},
                    .message = std::string{state().error(action, keys_.job(), *fault).message()}});
    }
  }

  Client client_;
  Schedule schedule_;
  AcquireArguments job_;
  PeriodKeys keys_;
  unsigned generation_ = fork_generation();
  PeriodState last_;
  Time started_{};
  Millis late_{};
  bool by_shortcut_ = false;
  Lock lock_;  // The marker, until it is kept.
  LeasePtr marker_;
  LeasePtr unfinished_;
};

}  // namespace latchkey::detail
