#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <latchkey/detail/admin/keys.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/recipes/run_record.hpp>
#include <latchkey/detail/store/side_keys.hpp>
#include <latchkey/run_once_result.hpp>

namespace latchkey::detail {

/// One reading of a job's PeriodKeys.
struct PeriodState {
  std::optional<HeldKey> marker;
  std::optional<HeldKey> record_key;
  std::optional<HeldKey> unfinished;
  std::optional<RunRecord> record;  ///< What `record_key` holds.
  Millis age{};                     ///< Of that run,
  Time read_at{};                   ///< at this time.

  /// False if the marker is that of a client which writes no record, or has yet to.
  [[nodiscard]] bool recorded() const {
    return record && (!marker || marker->holder.token == record->run);
  }
  /// The token of the last run's marker; empty if there was no run.
  [[nodiscard]] std::string_view run() const {
    if (marker) return marker->holder.token;
    return record ? std::string_view{record->run} : std::string_view{};
  }
};

/// Reads the side keys of the job whose lock is at a key. Each is a lock too.
///
/// - The *marker* keeps other runs from starting, and is left to expire when the next may.
/// - The *record* is a RunRecord. It outlasts the marker, and is the same key for clients that
///   split the key differently into prefix and name.
/// - *Unfinished* has the marker's token as its owner, and is released when the run has succeeded.
/// - *Starting* is held by `try_run_once` from before it takes the marker until it has the job's
///   lock.
class PeriodKeys {
 public:
  /// `client` must outlive it.
  PeriodKeys(const Client& client, std::string_view name)
      : client_{Access::state(client).get()},
        key_{key_for(client_->backend(), client_->options(), std::string{name})} {}

  [[nodiscard]] const std::string& job() const { return key_; }
  [[nodiscard]] std::string marker() const { return side_keys().key("once", key_); }
  [[nodiscard]] std::string record() const { return side_keys().shared_key("run", key_); }
  [[nodiscard]] std::string unfinished() const {
    return side_keys().shared_key("unfinished", key_);
  }
  [[nodiscard]] std::string starting() const { return side_keys().key("starting", key_); }

  [[nodiscard]] PeriodState read() const { return read({marker()}); }

  /// Also finds the marker of a job whose prefix is part of the name here, as when someone has
  /// copied the key from `redis-cli`.
  [[nodiscard]] PeriodState search() const { return read(side_keys().possible_keys("once", key_)); }

  /// How the run that `state` shows has ended; none if it is gone since.
  ///
  /// A marker without the job's lock may belong to a run that is done, or to one that is about to
  /// take the lock. So `starting`, the job's lock and the marker are read in that order.
  [[nodiscard]] std::optional<RunOnceResult> result_of(const PeriodState& state) const {
    if (is_held(starting()) || is_held(key_)) return RunOnceResult::running;
    const PeriodState again = read({state.marker ? state.marker->key : marker()});
    if (again.run().empty() || (state.marker && !again.marker)) return std::nullopt;
    if (again.run() != state.run()) return RunOnceResult::running;
    const bool failed = again.unfinished && again.unfinished->holder.owner == again.run();
    return failed ? RunOnceResult::failed : RunOnceResult::done;
  }

 private:
  [[nodiscard]] const SideKeys& side_keys() const { return *client_->store().side_keys; }

  [[nodiscard]] bool is_held(const std::string& key) const {
    return read_all({key}).front().has_value();
  }

  /// A key that the ACL denies counts as free, unless it denies all of several.
  [[nodiscard]] std::vector<std::optional<HeldKey>> read_all(
      const std::vector<std::string>& keys) const {
    std::vector<std::optional<HeldKey>> held;
    std::size_t denied = 0;
    for (Result<LockInfo>& result : try_inspect_keys(*client_, keys)) {
      const std::string& key = keys[held.size()];
      held.emplace_back();
      if (const Fault* fault = std::get_if<Fault>(&result)) {
        if (fault->reason == Reason::key_denied && (keys.size() == 1 || ++denied < keys.size()))
          continue;
        throw client_->error("cannot read the period of", key_, *fault);
      }
      auto& info = std::get<LockInfo>(result);
      if (info.kind == LockInfo::Kind::free) continue;
      held.back() = {key,
                     info.holders.empty() ? LockInfo::Holder{} : std::move(info.holders.front())};
    }
    return held;
  }

  [[nodiscard]] PeriodState read(std::vector<std::string> markers) const {
    const Time asked = client_->now();
    const std::size_t count = markers.size();
    markers.insert(markers.end(), {record(), unfinished()});
    auto held = read_all(markers);

    PeriodState state{{}, std::move(held[count]), std::move(held[count + 1]), {},
                      {}, client_->now()};
    for (std::size_t index = 0; index < count && !state.marker; ++index)
      state.marker = std::move(held[index]);
    if (state.record_key) state.record = RunRecord::parse(state.record_key->holder.owner);
    if (!state.record) return state;

    state.age = age_of(*state.record, state.record_key->holder, state.read_at - asked);
    const auto prefix_size = static_cast<std::size_t>(state.record->prefix_size);
    const std::string theirs = side_keys().key_with_prefix("once", key_, prefix_size);
    if (!state.marker && std::find(markers.begin(), markers.end(), theirs) == markers.end()) {
      state.marker = read_all({theirs}).front();
    }
    return state;
  }

  /// The record's TTL gives the age, but only as exactly as the store counts it. Within that range
  /// the hosts' clocks decide, or the errors would add up from run to run.
  [[nodiscard]] Millis age_of(const RunRecord& record, const LockInfo::Holder& holder,
                              Duration delay) const {
    const Millis by_ttl = record.life - holder.remaining.value_or(Millis::zero());
    const Millis error =
        side_keys().longest_life(record.life) - record.life + std::chrono::ceil<Millis>(delay);
    return std::max(
        std::clamp(RunRecord::wall_clock() - record.started, by_ttl - error, by_ttl + error),
        Millis::zero());
  }

  ClientState* client_;
  std::string key_;
};

}  // namespace latchkey::detail
