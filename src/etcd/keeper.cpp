#include "etcd/keeper.hpp"

namespace latchkey::detail::etcd {

// One at a time for each claim: of two moves at once, the shorter might land last.
void Keeper::renew(const ClaimPtr& claim, Renewal renewal, Done<bool> done) {
  Stake& stake = stake_of(*claim);
  if (!stake.granted) return loop_.defer([done = std::move(done)] { done(false); });
  stake.renewals.push_back({renewal, std::move(done)});
  if (stake.renewals.size() == 1) begin(claim);
}

void Keeper::begin(const ClaimPtr& claim) {
  const Stake& stake = stake_of(*claim);
  const Renewal& renewal = stake.renewals.front().renewal;
  const Round round{claim, renewal.ttl, loop_.now(), {Lane::renewals, renewal.timeout}};
  const Done<bool> done = [this, claim](const Result<bool>& result) { end(claim, result); };

  // With a move in doubt, the old lease must not be stretched past the one that may replace it.
  if (round.covered() || stake.move_in_doubt ||
      stake.term.asked != Leases::seconds_for(round.ttl)) {
    return check(round, done);
  }
  leases_.keep_alive(stake.term, round.route,
                     unless_failed<Term>(done, [this, round](const Term& term, Done<bool> to) {
                       round.stake().term = term;
                       check(round, std::move(to));
                     }));
}

void Keeper::check(const Round& round, Done<bool> done) {
  const auto then = [this, round](const Reply& reply, const Done<bool>& to) {
    Stake& stake = round.stake();
    if (reply.entries.empty() || reply.entries.front().created != stake.created) return to(false);
    const Entry& entry = reply.entries.front();
    stake.modified = entry.modified;
    if (entry.lease != stake.term.id && !stake.move_in_doubt) stake.term = {};
    round.covered() ? to(true) : move(round, to);
  };
  gateway_.send(requests::get(round.stake().contender_key), round.route,
                unless_failed<Reply>(std::move(done), then));
}

// A move changes the key, which voids any earlier move that has yet to land.
void Keeper::move(const Round& round, Done<bool> done) {
  const auto with_lease = [this, round](const Term& term, Done<bool> outer) {
    const auto then = [this, round, term](const Reply& reply, const Done<bool>& to) {
      if (reply.lease_missing) leases_.forget_spares();
      if (!reply.succeeded) return to(outage("the key or its lease changed during the renewal"));
      Stake& stake = round.stake();
      stake.term = term;  // The old lease names the key, so it can't serve another claim.
      stake.modified = reply.revision;
      stake.move_in_doubt = false;
      to(true);
    };
    Stake& stake = round.stake();
    stake.move_in_doubt = true;
    gateway_.send(requests::move(stake.contender_key, stake.modified, term.id), round.route,
                  unless_failed<Reply>(std::move(outer), then));
  };
  leases_.take(round.ttl, round.route, unless_failed<Term>(std::move(done), with_lease));
}

void Keeper::end(const ClaimPtr& claim, const Result<bool>& result) {
  auto& renewals = stake_of(*claim).renewals;
  // Those that waited behind a fault have waited long enough.
  const auto last =
      std::holds_alternative<Fault>(result) ? renewals.end() : std::next(renewals.begin());
  std::list<Stake::Pending> ended;
  ended.splice(ended.end(), renewals, renewals.begin(), last);
  if (!renewals.empty()) begin(claim);
  for (const Stake::Pending& each : ended) each.done(result);
}

}  // namespace latchkey::detail::etcd
