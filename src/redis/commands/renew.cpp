// RedisBackend: the requests that renew or check a lock.

#include <array>
#include "redis/commands/scripts.hpp"

#include "redis/commands/answers.hpp"
#include "redis/commands/backend.hpp"

namespace latchkey::detail::redis {

void RedisBackend::renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) {
  const RedisClaim& mine = redis_claim(*claim);
  // A server that has restarted or been promoted may lack an extension that the holder counts on.
  if (const Duration left = clamped(renewal.lease_end - loop_.now()); !renewal.check) {
    renewal.ttl = std::max(renewal.ttl, std::chrono::ceil<Millis>(left + drift(left)));
  }
  if (must_reclaim(mine)) return reclaim(claim, renewal, {}, std::move(done));
  if (renewal.routine) return check(claim, renewal, std::move(done));
  if (age_is_due(mine, renewal)) return renew_with_age(claim, renewal, std::move(done));
  extend(claim, renewal, true, std::move(done));
}

// Only a plain yes counts. Anything else is settled by the script that renews.
void RedisBackend::check(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) {
  constexpr std::size_t longest_value_to_fetch = 512;
  const RedisClaim& mine = redis_claim(*claim);
  auto on_reply = [this, claim = claim, renewal, done = std::move(done)](const Response& response) {
    if (response.error && response.error->fault.transient) return done(response.error->fault);
    const RedisClaim& checked = redis_claim(*claim);
    const bool held = response.reply.integer() == 1 || response.reply.text() == checked.value();
    if (held && !response.from_successor_of(checked.granted_by)) return done(Renewed{true});
    extend(claim, renewal, true, done);
  };
  const std::array<std::string_view, 1> arguments{mine.grouped() ? mine.value() : mine.token};
  const bool by_script = mine.grouped() || mine.value().size() > longest_value_to_fetch;
  router_.send({.command = by_script
                               ? Command{scripts::check, keys_.of(mine, false, false), arguments}
                               : Command{"GET", mine.key},
                .slot = mine.slot,
                .done = std::move(on_reply),
                .traffic = {Traffic::Kind::renewals, claim->mode.replicas, renewal.timeout}});
}

void RedisBackend::extend(const ClaimPtr& claim, Renewal renewal, bool may_reclaim,
                          Done<Renewed> done) {
  const RedisClaim& mine = redis_claim(*claim);
  const std::string ttl = std::to_string(renewal.ttl.count());
  const std::array<std::string_view, 2> arguments{mine.value(), ttl};
  auto on_reply = [this, claim = claim, renewal, as_group = mine.grouped(), may_reclaim,
                   done = std::move(done)](const Response& response) {
    on_extension(claim, renewal, as_group, may_reclaim, response, done);
  };
  router_.send({.command = {mine.grouped() ? scripts::group_extend : scripts::extend,
                            keys_.of(mine, false, false), arguments},
                .slot = mine.slot,
                .done = std::move(on_reply),
                .traffic = {Traffic::Kind::renewals, claim->mode.replicas, renewal.timeout},
                .batch = {mine.grouped() ? nullptr : &scripts::batch_extend}});
}

void RedisBackend::on_extension(const ClaimPtr& claim, const Renewal& renewal, bool as_group,
                                bool may_reclaim, const Response& response,
                                const Done<Renewed>& done) {
  if (response.error) return done(response.error->fault);
  const Result<bool> held = yes_or_no(response.reply);
  if (const Fault* fault = std::get_if<Fault>(&held)) return done(*fault);
  const RedisClaim& mine = redis_claim(*claim);
  if (std::get<bool>(held) && !mine.may_be_reclaimed) {
    return on_renewed(claim, renewal, response, done);
  }
  const bool passed_by_downgrade = !as_group && mine.grouped();
  if (passed_by_downgrade) return extend(claim, renewal, may_reclaim, done);
  // Another request may have reclaimed it since this one ran. Then this leads to a second try.
  const bool in_doubt = response.from_successor_of(mine.granted_by) ||
                        loop_.now() < response.node->grace().grants_from();
  if (may_reclaim && in_doubt) return reclaim(claim, renewal, {}, done);
  look_for_second_server(*claim, *response.node);
  done(Renewed{});
}

void RedisBackend::on_renewed(const ClaimPtr& claim, const Renewal& renewal,
                              const Response& response, const Done<Renewed>& done) {
  redis_claim(*claim).granted_by = response.status().incarnation;
  // A check asks for no more time, and after a failover there may be no replica to confirm it.
  if (renewal.check) return done(Renewed{true});
  const Duration time = claim->mode.replicas == every_replica ? 2 * renewal.timeout : renewal.ttl;
  replication_.confirm(response, claim->mode, time, Renewed{true}, done);
}

// A TCP proxy or a virtual IP that is pointed elsewhere may leave old connections where they are.
// If the connection for calls still sees a lock that the renewal has missed, that has happened.
void RedisBackend::look_for_second_server(const Claim& claim, Node& node) {
  const Traffic calls{.replicas = claim.mode.replicas};
  if (loop_.now() < next_second_server_test_ || !node.connection_for(calls).ready()) return;
  next_second_server_test_ = loop_.now() + Millis{1000};
  const RedisClaim& mine = redis_claim(claim);
  const std::array<std::string_view, 2> arguments{mine.value(), "1"};
  const auto on_reply = [](const Response& response) {
    if (response.reply.integer() != 1) return;
    response.node->disconnect(outage("new connections to this address reach another server"));
  };
  router_.send({{mine.grouped() ? scripts::group_extend : scripts::extend,
                 keys_.of(mine, false, false), arguments},
                mine.slot,
                on_reply,
                calls});
}

}  // namespace latchkey::detail::redis
