#include "etcd/acquirer.hpp"

#include <algorithm>

namespace latchkey::detail::etcd {

void Acquirer::acquire(const ClaimPtr& claim, bool wait, Done<Answer> done) {
  const PendingAcquire call{claim, wait};
  ClaimState& state = call.state();
  if (state.put_in_doubt) {
    return revoke(claim, unless_failed<bool>(std::move(done), [this, call](bool, Done<Answer> to) {
                    take_lease_and_put(call, std::move(to));
                  }));
  }
  if (state.created == 0) return take_lease_and_put(call, std::move(done));
  if (state.lease.covers(claim->mode.ttl, loop_.now())) {
    return find_predecessor(call, state.created, first_page, std::move(done));
  }
  const auto then = [this, call](const LeaseInfo& lease, Done<Answer> to) {
    if (lease.id == 0) return rejoin(call, std::move(to));
    call.state().lease = lease;
    find_predecessor(call, call.state().created, first_page, std::move(to));
  };
  leases_.keep_alive(state.lease, {}, unless_failed<LeaseInfo>(std::move(done), then));
}

void Acquirer::release(const ClaimPtr& claim, Done<bool> done) {
  ClaimState& state = state_of(claim);
  queue_.leave(claim);
  if (state.put_in_doubt) return revoke(claim, std::move(done));
  if (state.created == 0) return loop_.defer([done = std::move(done)] { done(false); });

  // A later claim that reuses the lease has the same key. The revisions tell them apart.
  const auto then = [this, claim, &state](const Reply& reply, const Done<bool>& to) {
    if (!reply.succeeded) return remove_changed_key(claim, to);
    const bool held = state.granted;
    if (state.move_in_doubt || state.renewals_in_flight > 0) return to(held);
    leases_.give_back(std::exchange(state.lease, {}), [to, held] { to(held); });
  };
  gateway_.send(requests::remove_unchanged(state.contender_key, state.modified),
                {Traffic::release, state.cluster}, unless_failed<Reply>(std::move(done), then));
}

// The key has been deleted, marked as broken, or moved by a renewal whose reply was lost.
void Acquirer::remove_changed_key(const ClaimPtr& claim, Done<bool> done) {
  const ClaimState& state = state_of(claim);
  const auto then = [claim](const Reply& reply, const Done<bool>& to) {
    to(state_of(claim).granted && !reply.entries.empty() && !is_marked(reply.entries.front()));
  };
  gateway_.send(requests::read_and_remove(state.contender_key, state.created),
                {Traffic::release, state.cluster}, unless_failed<Reply>(std::move(done), then));
}

void Acquirer::take_lease_and_put(const PendingAcquire& call, Done<Answer> done) {
  const auto with_lease = [this, call](const LeaseInfo& lease, Done<Answer> to) {
    ClaimState& state = call.state();
    state.lease = lease;
    state.cluster = lease.cluster;
    state.contender_key = contender_key(call.claim->key, lease.id);
    put(call, call.wait && queue_.has_waiters(call.claim->key) ? Put::join : Put::take,
        std::move(to));
  };
  leases_.take(call.claim->mode.ttl, {}, unless_failed<LeaseInfo>(std::move(done), with_lease));
}

void Acquirer::put(const PendingAcquire& call, Put how, Done<Answer> done) {
  const Claim& claim = *call.claim;
  const ClaimState& state = call.state();
  const auto request = how == Put::take ? requests::take : requests::join;
  gateway_.send(request(claim.key, state.contender_key, claim.owner, state.lease.id),
                call.options(),
                [this, call, how, done = std::move(done)](const Result<Reply>& result) {
                  const Reply* reply = std::get_if<Reply>(&result);
                  reply != nullptr ? on_put(call, how, *reply, done)
                                   : on_put_failed(call, std::get<Fault>(result), done);
                });
}

void Acquirer::on_put(const PendingAcquire& call, Put how, const Reply& reply,
                      const Done<Answer>& done) {
  if (reply.gone) {
    leases_.forget_spares();
    return rejoin(call, done);
  }
  if (reply.revision == 0 || (how == Put::join && (!reply.succeeded || reply.entries.empty()))) {
    return on_put_failed(call, unexpected_reply(), done);
  }
  if (!reply.succeeded) return call.wait ? put(call, Put::join, done) : peek(call, done);
  call.claim->needs_cleanup = true;
  call.state().created = call.state().modified = reply.revision;
  on_page(call, reply, first_page, done);
}

void Acquirer::on_put_failed(const PendingAcquire& call, const Fault& fault,
                             const Done<Answer>& done) {
  call.claim->needs_cleanup = call.state().put_in_doubt = fault.may_have_run;
  fault.may_have_run ? done(fault) : end_without_key(call, fault, done);
}

// `take` found keys under the name. If the newest all belong to locks such as `name/child`, this
// lock may still be free, and joining its queue finds out.
void Acquirer::peek(const PendingAcquire& call, Done<Answer> done) {
  const auto then = [this, call, done = std::move(done)](const Result<Reply>& result) {
    const Reply* reply = std::get_if<Reply>(&result);
    if (reply == nullptr) return end_without_key(call, std::get<Fault>(result), done);
    const auto contends = [&](const Entry& e) { return contends_for(call.claim->key, e.key); };
    const bool busy = std::any_of(reply->entries.begin(), reply->entries.end(), contends);
    busy ? end_without_key(call, Answer{}, done) : put(call, Put::join, done);
  };
  gateway_.send(requests::peek(call.claim->key), {}, then);
}

void Acquirer::end_without_key(const PendingAcquire& call, const Result<Answer>& result,
                               const Done<Answer>& done) {
  leases_.give_back(std::exchange(call.state().lease, {}), [done, result] { done(result); });
}

void Acquirer::find_predecessor(const PendingAcquire& call, Revision before, std::size_t limit,
                                Done<Answer> done) {
  const auto then = [this, call, before, limit](const Reply& reply, const Done<Answer>& to) {
    if (!reply.succeeded) {
      // It may have been broken when its turn had come, and before it knew.
      const auto removed = [this, call](bool, const Done<Answer>& last) { rejoin(call, last); };
      return remove_changed_key(call.claim, unless_failed<bool>(to, removed));
    }
    const auto older = [before](const Entry& each) { return each.created < before; };
    if (!reply.ranged || !std::all_of(reply.entries.begin(), reply.entries.end(), older)) {
      return to(unexpected_reply());
    }
    on_page(call, reply, limit, to);
  };
  const ClaimState& state = call.state();
  gateway_.send(
      requests::read_older(call.claim->key, state.contender_key, state.created, before, limit),
      call.options(), unless_failed<Reply>(std::move(done), then));
}

// Keys come newest first. New keys are always newer than ours, so the pages need not be read at one
// revision.
void Acquirer::on_page(const PendingAcquire& call, const Reply& page, std::size_t limit,
                       const Done<Answer>& done) {
  const Claim& claim = *call.claim;
  ClaimState& state = call.state();
  const auto predecessor = std::find_if(
      page.entries.begin(), page.entries.end(),
      [&](const Entry& e) { return e.created < state.created && contends_for(claim.key, e.key); });
  if (predecessor == page.entries.end()) {
    if (page.entries.size() >= limit) {
      return find_predecessor(call, page.entries.back().created, full_page, done);
    }
    queue_.leave(call.claim);
    state.granted = true;
    return done(Answer{.granted = true, .fence = fence_base_ + state.created});
  }
  if (!call.wait) return done(Answer{});
  wait_behind(call, *predecessor, page.revision, done);
}

// A key without a lease never expires, so waiting behind it is an error. But etcd 3.7 shows no
// lease in any page of keys, so only a full read of the key can tell.
void Acquirer::wait_behind(const PendingAcquire& call, const Entry& predecessor, Revision seen,
                           Done<Answer> done) {
  const auto queued = [this, call, key = predecessor.key, seen] {
    return Answer{.queued = true, .probe_after = queue_.wait(call.claim, key, seen)};
  };
  if (predecessor.lease != 0 || predecessor.created == call.state().leased_predecessor) {
    return done(queued());
  }
  const auto then = [this, call, queued, created = predecessor.created](const Reply& reply,
                                                                        const Done<Answer>& to) {
    if (reply.gone) return rejoin(call, to);
    const bool still_there = !reply.entries.empty() && reply.entries.front().created == created;
    if (still_there && reply.entries.front().lease == 0) {
      return to(Fault{Errc::refused, std::string{"the key "} +
                                         quote(reply.entries.front().key, Begins::anywhere) +
                                         " has no lease, so the wait would never end; use "
                                         "another name, or delete the key"});
    }
    call.state().leased_predecessor = created;
    to(queued());
  };
  gateway_.send(requests::get(predecessor.key), call.options(),
                unless_failed<Reply>(std::move(done), then));
}

// The claim's lease or key is gone, so it starts again at the back.
void Acquirer::rejoin(PendingAcquire call, Done<Answer> done) {
  queue_.leave(call.claim);
  call.state().created = call.state().leased_predecessor = 0;
  call.state().granted = false;
  call.claim->needs_cleanup = false;
  if (std::exchange(call.started_over, true)) {
    return done(outage("etcd keeps dropping the lease or the key"));
  }
  take_lease_and_put(call, std::move(done));
}

// Removes whatever an unanswered put has made, and makes it fail if it has yet to land.
void Acquirer::revoke(const ClaimPtr& claim, Done<bool> done) {
  const auto then = [claim](const Reply&, const Done<bool>& to) {
    claim->needs_cleanup = state_of(claim).put_in_doubt = false;
    to(false);
  };
  gateway_.send(requests::revoke(state_of(claim).lease.id),
                {Traffic::release, state_of(claim).cluster},
                unless_failed<Reply>(std::move(done), then));
}

}  // namespace latchkey::detail::etcd
