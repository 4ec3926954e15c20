#include "cli/period.hpp"

#include <algorithm>
#include <set>

#include <latchkey/break_lock.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/recipes/period_lock.hpp>

#include "net/url.hpp"
#include "redis/wire/keys.hpp"

namespace latchkey::cli {
namespace {

using detail::PeriodLock;

class Search {
 public:
  Search(const Client& client, const std::string& name)
      : state_{*detail::Access::state(client)},
        key_{detail::key_for(state_.backend(), state_.options(), name)} {}

  std::optional<UsedPeriod> find() {
    std::optional<LockInfo::Holder> run;
    for (const auto& key :
         state_.store().side_keys->possible_keys(PeriodLock::side_key_kind, key_)) {
      if (auto marker = read(key); !run) run = std::move(marker);
    }
    const auto shared = read(PeriodLock::shared_key(state_, key_));
    if (shared && !(run && shared->owner.starts_with(run->token))) {
      if (auto marker = marker_of(*shared); !run) run = std::move(marker);
    }
    if (!run && denial_ && !readable_) fail(*denial_);
    if (!run) return std::nullopt;

    const bool unfinished = read(PeriodLock::unfinished_key(state_, key_, run->token)).has_value();
    return UsedPeriod{*run, unfinished, std::move(records_)};
  }

 private:
  /// The run that a shared marker stands for. Only Redis has the two markers apart.
  std::optional<LockInfo::Holder> marker_of(const LockInfo::Holder& shared) {
    namespace redis = detail::redis;
    const auto token = PeriodLock::foreign_run(state_, shared);
    if (!token) return std::nullopt;
    const auto size = detail::parse_number(shared.owner.substr(shared.owner.rfind(' ') + 1));
    const std::string prefix = key_.substr(0, static_cast<std::size_t>(size.value_or(0)));
    return read(redis::side_key(prefix, redis::slot_of(key_), PeriodLock::side_key_kind, key_))
        .value_or(LockInfo::Holder{*token, {}, shared.remaining});
  }

  /// Empty if the key is free or denied, or has been read before.
  std::optional<LockInfo::Holder> read(const std::string& key) {
    if (!seen_.insert(key).second) return std::nullopt;
    const auto result = detail::try_inspect_key(state_, key);
    if (const auto* fault = std::get_if<detail::Fault>(&result)) {
      if (fault->code != Errc::denied) fail(*fault);
      denial_ = *fault;
      return std::nullopt;
    }
    readable_ = true;
    const auto& holders = std::get<LockInfo>(result).holders;
    if (holders.empty()) return std::nullopt;
    records_.push_back({key, holders.front()});
    return holders.front();
  }

  [[noreturn]] void fail(const detail::Fault& fault) const {
    throw state_.error("cannot read the period of", key_, fault);
  }

  detail::ClientState& state_;
  const std::string key_;
  std::set<std::string> seen_;
  std::vector<UsedPeriod::Record> records_;
  std::optional<detail::Fault> denial_;
  bool readable_ = false;
};

}  // namespace

std::optional<UsedPeriod> find_period(const Client& client, const std::string& name) {
  return Search{client, name}.find();
}

bool reset_period(const Client& client, const UsedPeriod& period) {
  detail::ClientState& state = *detail::Access::state(client);
  // The shared marker goes last: if this is cut short, it leads a second try to the others.
  auto records = period.records;
  std::stable_partition(records.begin(), records.end(), [&](const auto& each) {
    return !each.holder.owner.starts_with(period.run.token);
  });
  bool reset = false;
  for (const auto& [key, holder] : records) {
    reset |= detail::break_key(state, key, holder.token, {.keep_out = false});
  }
  return reset;
}

}  // namespace latchkey::cli
