// RedisBackend: what a holder does when the server has restarted or been replaced.

#include <array>
#include "redis/commands/scripts.hpp"

#include "redis/commands/backend.hpp"

namespace latchkey::detail::redis {

constexpr std::int64_t not_tried = 3;  // From reclaim.lua.

bool RedisBackend::must_reclaim(const RedisClaim& claim) const {
  const Node* node = router_.topology().last_known(claim.slot);
  return node != nullptr && node->grace().may_reclaim(claim.granted_by, loop_.now());
}

// A reclaim that is still unanswered may land after a later deletion, and undo it. So before the
// next one, a barrier in the server refuses all that have lower numbers.
void RedisBackend::reclaim(const ClaimPtr& claim, Renewal renewal, const std::string& digest,
                           Done<Renewed> done) {
  RedisClaim& mine = redis_claim(*claim);
  ++mine.last_reclaim;
  send_reclaim(claim, renewal, digest, mine.open_reclaims > 0, std::move(done));
}

void RedisBackend::send_reclaim(const ClaimPtr& claim, Renewal renewal, const std::string& digest,
                                bool barrier, Done<Renewed> done) {
  RedisClaim& mine = redis_claim(*claim);
  // Someone else may be the rightful holder by now.
  if (mine.released || mine.granted_by == 0 || loop_.now() >= renewal.lease_end) {
    return loop_.defer([done = std::move(done)] { done(Renewed{}); });
  }
  if (!barrier) ++mine.open_reclaims;
  const std::string barrier_key =
      redis::side_key(options_.prefix, mine.slot, "reclaim:" + mine.token, mine.key);
  auto on_reply = [=, this, granted_by = mine.granted_by, number = mine.last_reclaim,
                   done = std::move(done)](const Response& response) {
    RedisClaim& reclaimed = redis_claim(*claim);
    const bool unanswered = response.error && response.error->fault.may_have_run;
    if (unanswered && reclaimed.granted_by == granted_by) reclaimed.may_be_reclaimed = true;
    if (!barrier && !unanswered) --reclaimed.open_reclaims;
    if (barrier && !response.error && !response.held_back) reclaimed.has_barrier = true;
    if (reclaimed.open_reclaims == 0 && std::exchange(reclaimed.has_barrier, false)) {
      router_.send({{"DEL", barrier_key}, reclaimed.slot, [](const Response&) {}});
    }
    if (response.reply.integer() != not_tried) return on_reclaim(claim, renewal, response, done);
    if (barrier && number == reclaimed.last_reclaim) {
      return send_reclaim(claim, renewal, digest, false, done);
    }
    done(outage("a later request is taking it back"));
  };
  const std::string holders = side_key("holders", mine.key);
  const std::string ttl = std::to_string(renewal.ttl.count());
  const std::string kind = kind_of(mine.mode);
  const std::string fence = std::to_string(mine.fence);
  const std::string number = std::to_string(mine.last_reclaim);
  const std::array<std::string_view, 3> keys{mine.key, holders, barrier_key};
  const std::array<std::string_view, 7> arguments{
      mine.value(), ttl, number, kind, fence, digest, barrier ? "barrier" : ""};
  const std::size_t count = mine.grouped() || barrier || !digest.empty() ? 7 : 3;
  router_.send({.command = {scripts::reclaim, keys, std::span{arguments}.first(count)},
                .slot = mine.slot,
                .done = std::move(on_reply),
                .traffic = {Traffic::Kind::renewals, mine.mode.replicas, renewal.timeout},
                .reclaims = mine.granted_by});
}

void RedisBackend::on_reclaim(const ClaimPtr& claim, const Renewal& renewal,
                              const Response& response, const Done<Renewed>& done) {
  RedisClaim& mine = redis_claim(*claim);
  if (response.error) return done(response.error->fault);
  // The grace is over, or another request has reclaimed it. Only the key can tell which.
  if (response.held_back) return extend(claim, renewal, false, done);

  const Time now = loop_.now();
  const RestartGrace& grace = response.node->grace();
  const bool in_time =
      grace.may_reclaim(mine.granted_by, now) || mine.granted_by == response.status().incarnation;
  if (const auto digest = response.reply.text()) {
    // The grace's record may be this client's own, if others have another prefix or it was evicted.
    // After a pause, they may then have been granted locks for a long time.
    const bool paused = loop_.last_pause() > now - 2 * default_restart_grace;
    const bool stale = in_time && grace.marked_tokens_are_stale(now) && !paused &&
                       !response.status().started_empty;
    return stale ? reclaim(claim, renewal, std::string{*digest}, done) : done(Renewed{});
  }
  const auto status = response.reply.integer();
  if (!status) return done(unexpected_reply());
  // The release went down another connection, and may have come first.
  if (mine.released && status == 2) release(claim, [](const Result<bool>&) {});
  const bool intact = status == 1 && !mine.may_be_reclaimed;
  if (status == 0 || (!in_time && !intact)) return done(Renewed{});
  mine.may_be_reclaimed = false;
  on_renewed(claim, renewal, response, done);
}

// Within the grace nobody else has been granted the lock, so it was held until now.
void RedisBackend::release_forgotten(const RedisClaim& claim, Done<bool> done) {
  auto on_reply = [this, granted_by = claim.granted_by,
                   done = std::move(done)](const Response& response) {
    if (response.error) return done(response.error->fault);
    done(!response.held_back && response.node->grace().may_reclaim(granted_by, loop_.now()));
  };
  router_.send({.command = {"EXISTS", claim.key},
                .slot = claim.slot,
                .done = std::move(on_reply),
                .reclaims = claim.granted_by});
}

}  // namespace latchkey::detail::redis
