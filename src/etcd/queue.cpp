#include "etcd/queue.hpp"

namespace latchkey::detail::etcd {
namespace {

/// Each takes a connection. The waiters for further locks poll.
constexpr std::size_t max_watches = 64;
constexpr Millis reread_interval{1000};

}  // namespace

Duration Queue::wait(const ClaimPtr& claim, std::string ahead, Revision seen) {
  Line& line = lines_[claim->key];
  const auto [place, joined] = line.waiters.try_emplace(stake_of(*claim).created, *this, claim);
  Waiter& waiter = place->second;
  waiter.ahead = std::move(ahead);
  waiter.seen = seen;
  waiter.outdated = seen < line.horizon;
  if (joined) plan_upkeep(waiter);
  // Replies can overtake each other, so the one that reads periodically may not be the oldest.
  if (!joined && place != line.waiters.begin()) line.waiters.begin()->second.outdated = true;

  open_watch(claim->key, line);
  // Later, since a newcomer can be woken only once it has its answer.
  loop_.defer([this, claim] { wake_oldest(claim->key); });
  return line.horizon != 0 ? reread_interval : probe_interval;
}

void Queue::leave(Claim& claim) {
  if (find(claim) == nullptr) return;
  const auto place = lines_.find(claim.key);
  Line& line = place->second;
  line.waiters.erase(stake_of(claim).created);
  if (!line.waiters.empty()) return wake_oldest(claim.key);
  if (line.watch != 0) {
    gateway_.cancel(line.watch);
    --watches_;
  }
  lines_.erase(place);
}

Queue::Waiter* Queue::find(Claim& claim) {
  const auto line = lines_.find(claim.key);
  if (line == lines_.end()) return nullptr;
  const auto found = line->second.waiters.find(stake_of(claim).created);
  return found == line->second.waiters.end() ? nullptr : &found->second;
}

// From the present and not from `seen`: etcd serves a watch that starts in the past only every
// 100 ms, and not at all after a compaction. One more read covers the gap.
void Queue::open_watch(const std::string& name, Line& line) {
  if (line.watch != 0 || watches_ >= max_watches || loop_.now() < line.watch_again_at) return;
  line.watch_again_at = loop_.now() + probe_interval;
  line.watch = gateway_.watch(requests::watch(name),
                              [this, name](const Reply* message) { on_message(name, message); });
  if (line.watch != 0) ++watches_;
}

void Queue::on_message(const std::string& name, const Reply* message) {
  Line& line = lines_.at(name);
  if (message == nullptr) {
    const bool was_running = std::exchange(line.horizon, 0) != 0;
    line.watch = 0;
    --watches_;
    if (was_running) line.waiters.begin()->second.outdated = true;
  } else if (message->watch_created) {
    line.horizon = message->revision;
    for (auto& [created, waiter] : line.waiters) waiter.outdated |= waiter.seen < line.horizon;
  } else {
    for (const Entry& deleted : message->entries) {
      if (!contends_for(name, deleted.key)) continue;
      line.horizon = std::max(line.horizon, deleted.modified);
      for (auto& [created, waiter] : line.waiters) {
        waiter.outdated |= waiter.ahead == deleted.key && waiter.seen < deleted.modified;
        const bool evicted = stake_of(*waiter.claim).contender_key == deleted.key;
        if (evicted && created < deleted.modified) listener_.wake(waiter.claim->token);
      }
    }
  }
  wake_oldest(name);
}

// The others stand behind this one, whatever else has gone.
void Queue::wake_oldest(const std::string& name) {
  const auto line = lines_.find(name);
  if (line == lines_.end()) return;
  Waiter& oldest = line->second.waiters.begin()->second;
  if (std::exchange(oldest.outdated, false)) listener_.wake(oldest.claim->token);
}

void Queue::plan_upkeep(Waiter& waiter) {
  const Term& term = stake_of(*waiter.claim).term;
  const Time due = term.until - Duration{std::chrono::seconds{term.granted}} / 3 * 2;
  waiter.upkeep.set(std::max(due, loop_.now() + Millis{100}));
}

void Queue::keep(const ClaimPtr& claim) {
  const Term& term = stake_of(*claim).term;
  const Route route{Lane::waiters, Duration{std::chrono::seconds{term.granted}} / 3};
  leases_.keep_alive(term, route, [this, claim, id = term.id](const Result<Term>& result) {
    Waiter* waiter = find(*claim);
    Term& current = stake_of(*claim).term;
    if (waiter == nullptr || current.id != id) return;
    if (const Term* kept = std::get_if<Term>(&result)) {
      current.until = kept->until;
      if (kept->id == 0) listener_.wake(claim->token);
    }
    plan_upkeep(*waiter);
  });
}

}  // namespace latchkey::detail::etcd
