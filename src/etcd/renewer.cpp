#include "etcd/renewer.hpp"

#include <algorithm>

namespace latchkey::detail::etcd {

void Renewer::renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) {
  ClaimState& state = state_of(claim);
  if (!state.granted) return loop_.defer([done = std::move(done)] { done(Renewed{false}); });
  // A check extends nothing here: etcd's leases ignore the wall clock, so no jump can shorten one.
  const RenewCall call{claim, renewal.check ? Millis::zero() : renewal.ttl, loop_.now(),
                       SendOptions{Traffic::renewal, 0, renewal.timeout}};
  ++state.renewals_in_flight;
  Done<Renewed> counted = [claim, done = std::move(done)](Result<Renewed> result) {
    --state_of(claim).renewals_in_flight;
    done(std::move(result));
  };
  if (renewal.routine && renewal.check) return check_soon(call, std::move(counted));
  // With a move in doubt, the old lease must not be stretched past the one that may replace it.
  const bool keep_alive_will_do =
      !state.move_in_doubt && state.lease.asked == LeasePool::seconds_for(call.ttl);
  if (call.covered() || !keep_alive_will_do) return read_key(call, std::move(counted));
  keep_alive(call, std::move(counted));
}

void Renewer::check_soon(const RenewCall& call, Done<Renewed> done) {
  const ClaimState& state = call.state();
  const bool fits = checks_.empty() || (checks_.size() < max_checks_in_batch &&
                                        check_bytes_ < max_key_bytes_in_batch &&
                                        checks_.front().call.state().cluster == state.cluster);
  if (!fits) send_checks();
  if (checks_.empty()) loop_.defer_write([this] { send_checks(); });
  checks_.push_back({call, std::move(done)});
  check_bytes_ += state.contender_key.size();
}

void Renewer::send_checks() {
  if (checks_.empty()) return;
  std::vector<Entry> keys;
  SendOptions options{Traffic::renewal, checks_.front().call.state().cluster};
  for (const Check& check : checks_) {
    const ClaimState& state = check.call.state();
    keys.push_back({.key = state.contender_key, .value = {}, .modified = state.modified});
    options.max_silence = std::min(options.max_silence, check.call.options.max_silence);
  }
  check_bytes_ = 0;
  const auto then = [this, checks = std::exchange(checks_, {})](const Result<Reply>& result) {
    const Fault* fault = std::get_if<Fault>(&result);
    for (const Check& check : checks) {
      if (fault != nullptr && fault->transient) {
        check.done(*fault);
      } else if (fault == nullptr && std::get<Reply>(result).succeeded) {
        check.done(Renewed{true});
      } else {
        read_key(check.call, check.done);  // To tell which of them it is about.
      }
    }
  };
  gateway_.send(requests::unchanged(keys), options, then);
}

void Renewer::keep_alive(const RenewCall& call, Done<Renewed> done) {
  const auto then = [this, call, moves = call.state().moves_sent](const LeaseInfo& kept,
                                                                  Done<Renewed> to) {
    ClaimState& state = call.state();
    if (state.moves_sent == moves && kept.id == state.lease.id) {
      state.lease.until = std::max(state.lease.until, kept.until);
    }
    read_key(call, std::move(to));
  };
  leases_.keep_alive(call.state().lease, call.options,
                     unless_failed<LeaseInfo>(std::move(done), then));
}

void Renewer::read_key(const RenewCall& call, Done<Renewed> done) {
  const auto with_lease = [this, call, moves = call.state().moves_sent](const LeaseInfo& lease,
                                                                        Done<Renewed> to) {
    if (call.state().moves_sent == moves && !call.covered()) {
      return move_key(call, lease, std::move(to));
    }
    // Another renewal has moved the key or extended its lease since the read was sent.
    leases_.give_back(lease, [this, call, to] { read_key(call, to); });
  };
  const auto then = [this, call, with_lease](const Reply& reply, Done<Renewed> to) {
    ClaimState& state = call.state();
    if (reply.entries.empty() || reply.entries.front().created != state.created ||
        is_marked(reply.entries.front())) {
      return to(Renewed{false});
    }
    const Entry& entry = reply.entries.front();
    if (entry.modified >= state.modified) {  // Otherwise the read is older than our last move.
      state.modified = entry.modified;
      if (entry.lease != state.lease.id && !state.move_in_doubt) state.lease = {};
    }
    if (call.covered()) return to(Renewed{true});
    leases_.take(call.ttl, call.options, unless_failed<LeaseInfo>(std::move(to), with_lease));
  };
  gateway_.send(requests::get(call.state().contender_key), call.options.at(call.state().cluster),
                unless_failed<Reply>(std::move(done), then));
}

// A move changes the key's mod revision, so any earlier move that has yet to land will fail.
void Renewer::move_key(const RenewCall& call, const LeaseInfo& lease, Done<Renewed> done) {
  ClaimState& state = call.state();
  state.move_in_doubt = true;
  const auto then = [this, call, lease, moves = ++state.moves_sent](const Reply& reply,
                                                                    const Done<Renewed>& to) {
    if (reply.gone) leases_.forget_spares();
    ClaimState& moved = call.state();
    if (!reply.succeeded || moved.moves_sent != moves) {
      return to(outage("the key or its lease changed during the renewal"));
    }
    moved.lease = lease;  // The old lease's ID is in the key's name, so it can't be a spare.
    moved.modified = reply.revision;
    moved.move_in_doubt = false;
    to(Renewed{true});
  };
  gateway_.send(requests::move(state.contender_key, state.modified, lease.id),
                call.options.at(state.cluster), unless_failed<Reply>(std::move(done), then));
}

}  // namespace latchkey::detail::etcd
