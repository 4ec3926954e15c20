#include "testing/lock_table.hpp"

#include <algorithm>

#include <latchkey/break_lock.hpp>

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

LockTable::Hold* LockTable::Entry::find(std::string_view token) {
  const auto found = std::find_if(holds.begin(), holds.end(),
                                  [token](const Hold& hold) { return hold.claim->token == token; });
  return found == holds.end() ? nullptr : &*found;
}

bool LockTable::Entry::admits(const Claim& claim) const {
  const Mode& mode = claim.mode;
  const auto alike = [&mode](Sharing other, int other_permits) {
    return mode.sharing != Sharing::exclusive && other == mode.sharing &&
           other_permits == mode.permits;
  };
  std::size_t ahead = holds.size();
  const auto has_room = [&] {
    return mode.sharing != Sharing::permit || ahead < static_cast<std::size_t>(mode.permits);
  };
  if (ahead > 0 && !alike(sharing, permits)) return false;
  for (const Waiter& waiter : queue) {
    if (waiter.claim.get() == &claim || !has_room()) break;
    if (!alike(waiter.claim->mode.sharing, waiter.claim->mode.permits)) return false;
    ++ahead;
  }
  return has_room();
}

template <class Change>
auto LockTable::with(const std::string& key, const Change& change) {
  const auto position = entries_.try_emplace(key).first;
  Entry& entry = position->second;
  std::erase_if(entry.holds, [now = Clock::now()](const Hold& hold) { return hold.expiry <= now; });
  auto result = change(entry);
  if (!entry.queue.empty() && entry.admits(*entry.queue.front().claim)) {
    wake_(*entry.queue.front().claim);
  }
  if (entry.holds.empty() && entry.queue.empty()) entries_.erase(position);
  return result;
}

Result<Answer> LockTable::acquire(const ClaimPtr& claim, bool wait) {
  return with(claim->key, [&](Entry& entry) -> Result<Answer> {
    const Mode& mode = claim->mode;
    if (entry.find(claim->token) != nullptr) return grant(entry, claim);
    if (mode.predecessor) {
      if (entry.sharing != Sharing::exclusive || entry.find(*mode.predecessor) == nullptr) {
        return Answer{};
      }
      entry.holds.clear();
      return grant(entry, claim);
    }
    if (!entry.holds.empty() && entry.sharing == Sharing::permit &&
        mode.sharing == Sharing::permit && entry.permits != mode.permits) {
      return Fault{Errc::invalid_argument, "it was asked for with " + std::to_string(mode.permits) +
                                               " permits, but its holders use " +
                                               std::to_string(entry.permits) +
                                               "; every caller must give the same count"};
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
  const Time now = Clock::now();
  if (entry.holds.empty()) {
    entry.sharing = mode.sharing;
    entry.permits = mode.permits;
    entry.fence = 0;
    entry.since = now;
    entry.renewed = false;
  }
  Hold* hold = entry.find(claim->token);
  if (hold == nullptr) hold = &entry.holds.emplace_back(Hold{claim});
  hold->expiry = std::max(hold->expiry, now + mode.ttl);
  if (mode.fencing && entry.fence == 0) entry.fence = ++last_fence_;
  return {.granted = true, .fence = entry.fence};
}

// `needs_cleanup` says that the claim is in the queue.
Answer LockTable::busy(Entry& entry, const ClaimPtr& claim, bool wait) {
  const Time now = Clock::now();
  if (wait && !std::exchange(claim->needs_cleanup, true)) entry.queue.push_back({claim, now});
  Answer answer{.queued = wait};
  for (const Hold& hold : entry.holds) {
    answer.probe_after = std::min(answer.probe_after, clamped(hold.expiry - now) + Millis{1});
  }
  return answer;
}

bool LockTable::renew(const Claim& claim, const Renewal& renewal) {
  return with(claim.key, [&](Entry& entry) {
    Hold* hold = entry.find(claim.token);
    if (hold == nullptr) return false;
    if (renewal.check) return true;
    hold->expiry = std::max(hold->expiry, Clock::now() + renewal.ttl);
    entry.renewed = true;
    return true;
  });
}

bool LockTable::release(const Claim& claim) {
  return with(claim.key, [&](Entry& entry) {
    const auto mine = [&](const auto& each) { return each.claim->token == claim.token; };
    if (claim.needs_cleanup) entry.queue.remove_if(mine);
    if (std::erase_if(entry.holds, mine) > 0) return true;
    std::erase_if(entry.holds, [token = placeholder_for(claim.token).token](const Hold& each) {
      return each.claim->token == token;
    });
    return false;
  });
}

Answer LockTable::downgrade(const Claim& claim) {
  return with(claim.key, [&](Entry& entry) {
    if (entry.find(claim.token) == nullptr) return Answer{};
    if (std::exchange(entry.sharing, Sharing::shared) == Sharing::exclusive) {
      entry.fence = claim.mode.fencing ? ++last_fence_ : 0;
      entry.since = Clock::now();
    }
    return Answer{.granted = true, .fence = entry.fence};
  });
}

bool LockTable::replace_holder(const std::string& key, std::string_view token,
                               const LockInfo::Holder& placeholder) {
  return with(key, [&](Entry& entry) {
    Hold* hold = entry.find(token);
    if (hold == nullptr) return false;
    hold->claim = std::make_shared<Claim>(Claim{key, placeholder.token, placeholder.owner, {}});
    return true;
  });
}

LockInfo LockTable::inspect(const std::string& key) {
  return with(key, [](const Entry& entry) {
    const Time now = Clock::now();
    LockInfo info{.waiters = entry.queue.size(), .holder_count = entry.holds.size()};
    for (const auto& [claim, since] : entry.queue) {
      if (info.first_waiters.size() == max_named_waiters) break;
      info.first_waiters.push_back(
          {claim->token, claim->owner, kind_for(claim->mode.sharing), whole_millis(now - since)});
    }
    if (entry.holds.empty()) return info;

    for (const auto& [claim, expiry] : entry.holds) {
      info.holders.push_back({claim->token, claim->owner, whole_millis(expiry - now)});
    }
    std::stable_sort(info.holders.begin(), info.holders.end(),
                     [](const auto& a, const auto& b) { return a.remaining < b.remaining; });
    info.kind = kind_for(entry.sharing);
    info.remaining = info.holders.back().remaining;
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
    for (const Hold& hold : entry.holds) claims.push_back(hold.claim);
    return claims;
  });
}

ClaimPtr LockTable::writer(const std::string& key) {
  return with(key, [](const Entry& entry) {
    const bool held = entry.sharing == Sharing::exclusive && !entry.holds.empty();
    return held ? entry.holds.front().claim : nullptr;
  });
}

Scan::Step LockTable::scan(const KeyFilter& filter) const {
  Scan::Step step{.examined = entries_.size(), .last = true};
  for (const auto& [key, entry] : entries_) {
    if (filter.wanted(key)) step.keys.push_back(key);
  }
  return step;
}

}  // namespace latchkey::detail::memory
