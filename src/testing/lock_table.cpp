#include "testing/lock_table.hpp"

#include <algorithm>

#include <latchkey/detail/store/placeholder.hpp>

namespace latchkey::detail::memory {
namespace {

LockInfo::Kind kind_for(Sharing sharing) {
  if (sharing == Sharing::exclusive) return LockInfo::Kind::exclusive;
  return sharing == Sharing::shared ? LockInfo::Kind::shared : LockInfo::Kind::permits;
}

Millis whole_millis(Duration duration) {
  return std::chrono::floor<Millis>(std::max(duration, Duration::zero()));
}

}  // namespace

bool LockTable::Entry::admits(const Claim& claim) const {
  const Mode& mode = claim.mode;
  const auto alike = [&mode](Sharing other) {
    return mode.sharing != Sharing::exclusive && other == mode.sharing;
  };
  std::size_t ahead = holds.size();
  const auto has_room = [&] {
    return mode.sharing != Sharing::permit || ahead < static_cast<std::size_t>(mode.permits);
  };
  if (ahead > 0 && !alike(sharing)) return false;
  for (const Waiter& waiter : queue) {
    if (waiter.claim.get() == &claim || !has_room()) break;
    // Going ahead of a waiter with another count could take the room that it needs.
    const Mode& other = waiter.claim->mode;
    if (!alike(other.sharing) || other.permits != mode.permits) return false;
    ++ahead;
  }
  return has_room();
}

template <class Change>
auto LockTable::with(const std::string& key, const Change& change) {
  const auto position = entries_.try_emplace(key).first;
  Entry& entry = position->second;
  entry.holds.remove_expired(clock_.now());
  auto result = change(entry);
  if (!entry.queue.empty() && entry.admits(*entry.queue.front().claim)) {
    wake_(*entry.queue.front().claim);
  }
  if (entry.holds.empty() && entry.queue.empty()) entries_.erase(position);
  return result;
}

Answer LockTable::acquire(const ClaimPtr& claim, bool wait) {
  return with(claim->key, [&](Entry& entry) {
    const Mode& mode = claim->mode;
    if (entry.holds.contains(claim->token)) return grant(entry, claim);
    if (mode.predecessor) {
      if (entry.sharing != Sharing::exclusive || !entry.holds.remove(*mode.predecessor)) {
        return Answer{};
      }
      return grant(entry, claim);
    }
    const bool admitted = entry.admits(*claim);
    if (claim->needs_cleanup && (admitted || !wait)) {
      entry.queue.erase(std::find_if(entry.queue.begin(), entry.queue.end(),
                                     [&](const Waiter& each) { return each.claim == claim; }));
      claim->needs_cleanup = false;
    }
    return admitted ? grant(entry, claim) : busy(entry, claim, wait);
  });
}

Answer LockTable::grant(Entry& entry, const ClaimPtr& claim) {
  const Mode& mode = claim->mode;
  const Time now = clock_.now();
  if (entry.holds.empty()) {
    entry.sharing = mode.sharing;
    entry.fence = 0;
    entry.since = now;
    entry.renewed = false;
  }
  if (!entry.holds.extend(claim->token, now + mode.ttl)) {
    entry.holds.add(claim, now + mode.ttl);
    entry.permits = mode.permits;
  }
  if (mode.fencing && entry.fence == 0) entry.fence = ++last_fence_;
  return {.granted = true, .fence = entry.fence};
}

// `needs_cleanup` says that the claim is in the queue.
Answer LockTable::busy(Entry& entry, const ClaimPtr& claim, bool wait) const {
  const Time now = clock_.now();
  if (wait && !std::exchange(claim->needs_cleanup, true)) entry.queue.push_back({claim, now});
  Answer answer{.queued = wait};
  if (!entry.holds.empty()) {
    const Time expiry = entry.holds.begin()->first;
    answer.probe_after = std::min(answer.probe_after, clamped(expiry - now) + Millis{1});
  }
  return answer;
}

bool LockTable::renew(const Claim& claim, const Renewal& renewal) {
  return with(claim.key, [&](Entry& entry) {
    if (!entry.holds.contains(claim.token)) return false;
    if (renewal.check) return true;
    entry.holds.extend(claim.token, clock_.now() + renewal.ttl);
    entry.renewed = true;
    return true;
  });
}

bool LockTable::release(const Claim& claim) {
  return with(claim.key, [&](Entry& entry) {
    const auto mine = [&](const auto& each) { return each.claim->token == claim.token; };
    if (claim.needs_cleanup) entry.queue.remove_if(mine);
    if (entry.holds.remove(claim.token)) return true;
    entry.holds.remove(placeholder_for(claim.token).token);
    return false;
  });
}

Answer LockTable::downgrade(const Claim& claim) {
  return with(claim.key, [&](Entry& entry) {
    if (!entry.holds.contains(claim.token)) return Answer{};
    if (std::exchange(entry.sharing, Sharing::shared) == Sharing::exclusive) {
      entry.fence = claim.mode.fencing ? ++last_fence_ : 0;
      entry.since = clock_.now();
    }
    return Answer{.granted = true, .fence = entry.fence};
  });
}

bool LockTable::replace_holder(const std::string& key, std::string_view token,
                               const LockInfo::Holder& placeholder) {
  return with(key, [&](Entry& entry) {
    if (!entry.holds.contains(token)) return false;
    const Time expiry = entry.holds.expiry_of(token);
    entry.holds.remove(token);
    entry.holds.remove(placeholder.token);
    entry.holds.add(std::make_shared<Claim>(Claim{key, placeholder.token, placeholder.owner, {}}),
                    expiry);
    entry.renewed = false;  // Redis knows an age only by the holder's token.
    return true;
  });
}

LockInfo LockTable::inspect(const std::string& key) {
  return with(key, [this](const Entry& entry) {
    const Time now = clock_.now();
    LockInfo info{.waiters = entry.queue.size(), .holder_count = entry.holds.size()};
    for (const auto& [claim, since] : entry.queue) {
      if (info.first_waiters.size() == max_named_waiters) break;
      info.first_waiters.push_back(
          {claim->token, claim->owner, kind_for(claim->mode.sharing), whole_millis(now - since)});
    }
    if (entry.holds.empty()) return info;

    for (const auto& [expiry, claim] : entry.holds) {
      if (info.holders.size() == max_listed_holders) break;
      info.holders.push_back({claim->token, claim->owner, whole_millis(expiry - now)});
    }
    info.kind = kind_for(entry.sharing);
    info.remaining = whole_millis(std::prev(entry.holds.end())->first - now);
    info.permits = entry.permits;
    const bool redis_would_know = entry.renewed || entry.sharing != Sharing::exclusive;
    if (redis_would_know) info.held = whole_millis(now - entry.since);
    return info;
  });
}

std::vector<ClaimPtr> LockTable::holders(const std::string& key) {
  return with(key, [](const Entry& entry) {
    std::vector<ClaimPtr> claims;
    claims.reserve(entry.holds.size());
    for (const auto& [expiry, claim] : entry.holds) claims.push_back(claim);
    return claims;
  });
}

ClaimPtr LockTable::writer(const std::string& key) {
  return with(key, [](const Entry& entry) {
    const bool held = entry.sharing == Sharing::exclusive && !entry.holds.empty();
    return held ? entry.holds.begin()->second : nullptr;
  });
}

Time LockTable::next_awaited_expiry() const {
  Time next = never;
  for (const auto& [key, entry] : entries_) {
    if (entry.queue.empty() || entry.holds.empty()) continue;
    next = std::min(next, entry.holds.begin()->first);
  }
  return next;
}

void LockTable::expire_awaited() {
  for (const auto& [key, entry] : entries_) {
    if (!entry.queue.empty()) with(key, [](const Entry&) { return true; });
  }
}

Scan::Step LockTable::scan(const KeyFilter& filter, std::string& from) const {
  Scan::Step step;
  auto entry = entries_.lower_bound(std::max(from, filter.prefix));
  const auto at_end = [&] {
    return entry == entries_.end() || !entry->first.starts_with(filter.prefix);
  };
  for (std::size_t bytes = 0;
       !at_end() && step.examined < StepSize::most_keys && bytes < StepSize::most_bytes; ++entry) {
    ++step.examined;
    bytes += entry->first.size();
    if (filter.wanted(entry->first)) step.keys.push_back(entry->first);
  }
  step.last = at_end();
  if (!step.last) from = entry->first;
  return step;
}

}  // namespace latchkey::detail::memory
