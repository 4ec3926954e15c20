#include "etcd/contest.hpp"

#include <algorithm>

#include "etcd/inspect.hpp"

namespace latchkey::detail::etcd {

void Contest::acquire(const ClaimPtr& claim, bool wait, Done<Answer> done) {
  const Try bid{claim, wait};
  Stake& stake = bid.stake();
  if (stake.put_in_doubt) {
    return revoke(claim, unless_failed<bool>(std::move(done), [this, bid](bool, Done<Answer> to) {
                    enter(bid, std::move(to));
                  }));
  }
  if (stake.created == 0) return enter(bid, std::move(done));
  if (stake.term.covers(claim->mode.ttl, loop_.now())) {
    return look_ahead(bid, stake.created, first_page, std::move(done));
  }
  const auto then = [this, bid](const Term& term, Done<Answer> to) {
    if (term.id == 0) return rejoin(bid, std::move(to));
    bid.stake().term = term;
    look_ahead(bid, bid.stake().created, first_page, std::move(to));
  };
  leases_.keep_alive(stake.term, {}, unless_failed<Term>(std::move(done), then));
}

void Contest::release(const ClaimPtr& claim, Done<bool> done) {
  Stake& stake = stake_of(*claim);
  queue_.leave(*claim);
  if (stake.put_in_doubt) return revoke(claim, std::move(done));
  if (stake.created == 0) return loop_.defer([done = std::move(done)] { done(false); });

  // The lease's next claim on this lock has the same key, but not the same create revision.
  const auto then = [this, claim, &stake](const Reply& reply, const Done<bool>& to) {
    const bool held = reply.succeeded && stake.granted;
    if (!reply.succeeded || stake.move_in_doubt || !stake.renewals.empty()) return to(held);
    leases_.give_back(std::exchange(stake.term, {}), [to, held] { to(held); });
  };
  gateway_.send(requests::remove(stake.contender_key, stake.created), {},
                unless_failed<Reply>(std::move(done), then));
}

void Contest::enter(const Try& bid, Done<Answer> done) {
  const auto with_lease = [this, bid](const Term& term, Done<Answer> to) {
    Stake& stake = bid.stake();
    stake.term = term;
    stake.contender_key = contender_key(bid.claim->key, term.id);
    put(bid, bid.wait && queue_.crowded(bid.claim->key) ? Put::join : Put::take, std::move(to));
  };
  leases_.take(bid.claim->mode.ttl, {}, unless_failed<Term>(std::move(done), with_lease));
}

void Contest::put(const Try& bid, Put how, Done<Answer> done) {
  const Claim& claim = *bid.claim;
  const Stake& stake = bid.stake();
  const auto request = how == Put::take ? requests::take : requests::join;
  gateway_.send(request(claim.key, stake.contender_key, claim.owner, stake.term.id), {},
                [this, bid, how, done = std::move(done)](const Result<Reply>& result) {
                  const Reply* reply = std::get_if<Reply>(&result);
                  reply != nullptr ? on_put(bid, how, *reply, done)
                                   : on_put_failed(bid, std::get<Fault>(result), done);
                });
}

void Contest::on_put(const Try& bid, Put how, const Reply& reply, const Done<Answer>& done) {
  if (reply.lease_missing) {
    leases_.forget_spares();
    return rejoin(bid, done);
  }
  if (reply.revision == 0 || (how == Put::join && (!reply.succeeded || reply.entries.empty()))) {
    return on_put_failed(bid, unexpected_reply(), done);
  }
  if (!reply.succeeded) return bid.wait ? put(bid, Put::join, done) : peek(bid, done);
  bid.claim->needs_cleanup = true;
  bid.stake().created = bid.stake().modified = reply.revision;
  on_page(bid, reply, first_page, done);
}

void Contest::on_put_failed(const Try& bid, const Fault& fault, const Done<Answer>& done) {
  bid.claim->needs_cleanup = bid.stake().put_in_doubt = fault.may_have_run;
  fault.may_have_run ? done(fault) : end_without_key(bid, fault, done);
}

// The range was not empty, but its keys may be those of other locks. Then only joining can tell.
void Contest::peek(const Try& bid, Done<Answer> done) {
  const auto then = [this, bid, done = std::move(done)](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return end_without_key(bid, std::get<Fault>(result), done);
    const auto contends = [&](const Entry& e) { return contends_for(bid.claim->key, e.key); };
    const bool busy = std::any_of(reply->entries.begin(), reply->entries.end(), contends);
    busy ? end_without_key(bid, Answer{}, done) : put(bid, Put::join, done);
  };
  gateway_.send(requests::peek(bid.claim->key), {}, then);
}

void Contest::end_without_key(const Try& bid, const Result<Answer>& result,
                              const Done<Answer>& done) {
  leases_.give_back(std::exchange(bid.stake().term, {}), [done, result] { done(result); });
}

void Contest::look_ahead(const Try& bid, Revision before, std::size_t limit, Done<Answer> done) {
  const auto then = [this, bid, before, limit](const Reply& reply, const Done<Answer>& to) {
    if (!reply.succeeded) return rejoin(bid, to);
    const auto older = [before](const Entry& each) { return each.created < before; };
    if (!reply.ranged || !std::all_of(reply.entries.begin(), reply.entries.end(), older)) {
      return to(unexpected_reply());
    }
    on_page(bid, reply, limit, to);
  };
  const Stake& stake = bid.stake();
  gateway_.send(
      requests::read_older(bid.claim->key, stake.contender_key, stake.created, before, limit), {},
      unless_failed<Reply>(std::move(done), then));
}

// Keys come newest first. No older key can ever appear, so pages may be read one by one.
void Contest::on_page(const Try& bid, const Reply& page, std::size_t limit,
                      const Done<Answer>& done) {
  Claim& claim = *bid.claim;
  Stake& stake = bid.stake();
  const auto ahead = std::find_if(page.entries.begin(), page.entries.end(), [&](const Entry& e) {
    return e.created < stake.created && contends_for(claim.key, e.key);
  });
  if (ahead == page.entries.end()) {
    if (page.entries.size() >= limit) {
      return look_ahead(bid, page.entries.back().created, full_page, done);
    }
    queue_.leave(claim);
    stake.granted = true;
    return done(Answer{.granted = true, .fence = fence_base_ + stake.created});
  }
  if (!bid.wait) return done(Answer{});
  if (ahead->lease == 0) {
    return done(Fault{Errc::refused, "the key " + quote(ahead->key) +
                                         " has no lease, so the wait would never end; use "
                                         "another name, or delete the key"});
  }
  done(Answer{.queued = true, .probe_after = queue_.wait(bid.claim, ahead->key, page.revision)});
}

// The claim's lease or key is gone, so it starts again at the back.
void Contest::rejoin(Try bid, Done<Answer> done) {
  queue_.leave(*bid.claim);
  bid.stake().created = 0;
  bid.stake().granted = false;
  bid.claim->needs_cleanup = false;
  if (std::exchange(bid.started_over, true)) {
    return done(outage("etcd keeps dropping the lease or the key"));
  }
  enter(bid, std::move(done));
}

// Removes whatever an unanswered put has made, and makes it fail if it has yet to land.
void Contest::revoke(const ClaimPtr& claim, Done<bool> done) {
  const auto then = [claim](const Reply&, const Done<bool>& to) {
    claim->needs_cleanup = stake_of(*claim).put_in_doubt = false;
    to(false);
  };
  gateway_.send(requests::revoke(stake_of(*claim).term.id), {},
                unless_failed<Reply>(std::move(done), then));
}

void Contest::break_lock(const std::string& name, std::string_view token, Done<bool> done) {
  auto removal = removal_of(name, token);
  if (!removal) return loop_.defer([done = std::move(done)] { done(false); });
  const auto then = [](const Reply& reply, const Done<bool>& to) { to(reply.succeeded); };
  gateway_.send(std::move(*removal), {}, unless_failed<Reply>(std::move(done), then));
}

}  // namespace latchkey::detail::etcd
