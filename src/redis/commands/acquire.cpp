// RedisBackend: the requests that take a lock, or wait for it.

#include <algorithm>
#include <array>
#include "redis/commands/scripts.hpp"

#include "redis/commands/answers.hpp"
#include "redis/commands/backend.hpp"

namespace latchkey::detail::redis {
namespace {

/// How long a waiter has to claim a lock that was handed to it.
constexpr Millis claim_lease{1000};

/// As `Answer::polling_round`.
Millis round_for(const ClientOptions& options, bool with_queue) {
  if (!options.queue) return foreign_polling_round;
  return with_queue ? Millis::zero() : polling_interval + Millis{10};
}

/// A lock that is handed to a polling waiter is idle until the next poll. So the pause starts at a
/// millisecond for each place in the queue, and grows only while the queue stands still.
Millis next_poll(RedisClaim& claim, std::uint8_t ahead) {
  if (!claim.polls || !claim.needs_cleanup) return polling_interval;
  if (std::exchange(claim.waiters_ahead, ahead) != ahead) claim.poll_pause = ahead;
  if (claim.poll_pause < polling_interval.count()) ++claim.poll_pause;
  return Millis{claim.poll_pause};
}

}  // namespace

ClaimPtr RedisBackend::make_claim(Claim claim) const {
  return std::make_shared<RedisClaim>(std::move(claim));
}

void RedisBackend::acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) {
  if (attempt.replaces) return change_token(claim, std::move(attempt), std::move(done));
  if (claim->mode.custom) return claim->mode.custom->acquire(claim, std::move(done));
  if (claim->mode.predecessor) return adopt(claim, std::move(done));
  if (const auto grant =
          attempt.contended ? grant_by_message(redis_claim(*claim), attempt) : std::nullopt) {
    return loop_.defer([done = std::move(done), answer = *grant] { done(answer); });
  }
  const bool may_hold = std::exchange(redis_claim(*claim).may_hold, true);
  const bool first_try = !may_hold && !attempt.contended && !redis_claim(*claim).grouped();
  if (first_try && !claim->mode.fencing) return acquire_by_set(claim, std::move(done));
  if (attempt.probe && attempt.wait && may_be_brief(redis_claim(*claim)))
    return probe_briefly(claim, attempt, std::move(done));
  const bool with_queue = claim->mode.fencing || !side_keys_.stands(loop_);
  acquire_by_script(claim, attempt, with_queue, std::move(done),
                    first_try ? Batching{&scripts::batch_fence, true} : Batching{});
}

void RedisBackend::change_token(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) {
  const ClaimPtr former = std::exchange(attempt.replaces, nullptr);
  auto on_replaced = [=, this, done = std::move(done)](Result<bool> replaced) {
    RedisClaim& next = redis_claim(*claim);
    next.may_hold = true;
    if (Fault* fault = std::get_if<Fault>(&replaced)) {
      next.in_doubt = next.in_doubt || fault->may_have_run;
      return done(std::move(*fault));
    }
    if (next.released) return done(outage("it was released meanwhile", true));
    acquire(claim, attempt, [done](Result<Answer> result) {
      if (Fault* fault = std::get_if<Fault>(&result)) fault->may_have_run = true;
      done(std::move(result));
    });
  };
  const RedisClaim& mine = redis_claim(*claim);
  replace_value(mine.key, mine.grouped(), redis_claim(*former).value(), mine.value(),
                std::move(on_replaced));
}

void RedisBackend::acquire_by_set(const ClaimPtr& claim, Done<Answer> done) {
  auto on_reply = [this, claim = claim, done = std::move(done)](const Response& response) {
    bool& may_hold = redis_claim(*claim).may_hold;
    if (response.error) {
      redis_claim(*claim).in_doubt = may_hold = response.error->fault.may_have_run;
      return done(response.error->fault);
    }
    if (response.reply.is_nil()) {
      may_hold = false;
      return done(Answer{.probe_after = {}});
    }
    if (response.reply.text() != "OK") return done(unexpected_reply());
    on_granted(claim, response, {.granted = true}, done);
  };
  router_.send({.command = {"SET", claim->key, redis_claim(*claim).value(), "NX", "PX",
                            std::to_string(claim->mode.ttl.count())},
                .slot = redis_claim(*claim).slot,
                .done = std::move(on_reply),
                .traffic = {.replicas = claim->mode.replicas},
                .takes_lock = true,
                .needs_fresh_status = claim->mode.marker});
}

void RedisBackend::on_granted(const ClaimPtr& claim, const Response& response, Answer answer,
                              const Done<Answer>& done) {
  RedisClaim& mine = redis_claim(*claim);
  answer.needs_new_token = mine.in_doubt;
  mine.fence = answer.fence;
  mine.granted_by = response.status().incarnation;
  replication_.confirm(response, mine.mode, mine.mode.ttl, answer, done);
}

// A release has set the key to this waiter's value for the claim time, and has said so. That came
// after `waited_at`, however late the message is, so the lease counts from then. Replicas would
// have to confirm it first, and a lock without a watchdog is owed its whole TTL.
std::optional<Answer> RedisBackend::grant_by_message(RedisClaim& claim, const Attempt& attempt) {
  Node* node = router_.topology().last_known(claim.slot);
  Subscription* subscription = node != nullptr ? node->subscription() : nullptr;
  const auto fence = subscription != nullptr
                         ? subscription->take_grant(claim.token, claim.waited_at)
                         : std::nullopt;
  if (!fence || (claim.mode.fencing && *fence == 0) || claim.waited_at == never || claim.in_doubt)
    return std::nullopt;
  const Connection* connection = node->ready_connection();
  if (!claim.mode.may_be_provisional || claim.mode.replicas > 0 || router_.can_fail_over() ||
      connection == nullptr || router_.safeguards().refusal(*node, connection->server().status))
    return std::nullopt;
  const Duration lease = std::min(claim.mode.ttl, claim_lease);
  const Time limit = claim.waited_at + lease - drift(lease);
  // The renewal may first have to connect, log in and load its script.
  const Duration needed = std::max(lease / 2, 10 * connection->round_trip());
  if (limit - attempt.margin - loop_.now() < needed) return std::nullopt;

  router_.send({{"ZREM", side_key("queue", claim.key), queue_entry(claim)},
                claim.slot,
                [](const Response&) {}});
  claim.needs_cleanup = false;
  // As if its age were written, which the renewal that follows at once would do for nothing.
  claim.age_expiry = loop_.now() + claim.mode.ttl + lease / 4;
  claim.fence = claim.mode.fencing ? *fence : 0;
  claim.granted_by = connection->server().status.incarnation;
  return Answer{.granted = true, .provisional = true, .fence = claim.fence, .limit = limit};
}

// With waiters for very many keys, most probes are brief. A full one still keeps each queue alive.
bool RedisBackend::may_be_brief(RedisClaim& claim) {
  constexpr std::size_t many_probes = 256;
  constexpr Millis full_probe_interval{3000};
  const Time now = loop_.now();
  if (now >= probes_counted_until_) {
    probes_counted_until_ = now + probe_interval;
    probes_before_ = std::exchange(probes_, 0);
  }
  if (std::max(++probes_, probes_before_) <= many_probes) return false;
  if (now < claim.full_probe_at) return true;
  claim.full_probe_at = now + loop_.jitter(full_probe_interval);
  return false;
}

// A GET, which costs the server a tenth of the script. The script follows unless it shows that
// someone else has the key. A group's value doesn't show whether it has room.
void RedisBackend::probe_briefly(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) {
  using State = Subscription::State;
  const Slot slot = redis_claim(*claim).slot;
  attempt.probe = false;
  const bool with_queue = !side_keys_.stands(loop_);
  const State subscription = with_queue && options_.queue ? wake_ups(slot) : State::denied;
  const bool queued = subscription == State::live && claim->needs_cleanup;
  if (!queued && subscription != State::denied) return acquire(claim, attempt, std::move(done));

  auto on_reply = [=, this, done = std::move(done)](const Response& response) {
    const auto holder = response.reply.text();
    if (response.error && response.error->fault.transient) return done(response.error->fault);
    if (!holder || holder == redis_claim(*claim).value()) return acquire(claim, attempt, done);
    const bool group = holder->starts_with("latchkey:");
    if (group && redis_claim(*claim).grouped()) return acquire(claim, attempt, done);
    if (group && claim->needs_cleanup) {
      // A caller that wants to join the group may have checked whether this client is alive.
      const std::string check = "1 check " + queue_client(redis_claim(*claim)) + " 0 -";
      router_.send({{"ZREM", side_key("queue", claim->key), check}, slot, [](const Response&) {}});
    }
    done(Answer{.queued = queued,
                .probe_after = queued ? probe_interval : polling_interval,
                .polling_round = round_for(options_, with_queue)});
  };
  router_.send({{"GET", claim->key}, slot, std::move(on_reply)});
}

void RedisBackend::acquire_by_script(const ClaimPtr& claim, Attempt attempt, bool with_queue,
                                     Done<Answer> done, Batching batch) {
  using State = Subscription::State;
  RedisClaim& mine = redis_claim(*claim);
  const bool as_waiter = with_queue && options_.queue && attempt.contended;
  // A release takes a waiter that isn't subscribed for dead, so joining has to come second.
  const State subscription = as_waiter && attempt.wait ? wake_ups(mine.slot) : State::down;
  const bool live = subscription == State::live;
  // Of a client that polls, only the first waiter would find an offer. The others keep their
  // tickets. An entry of the wrong form leaves the queue, and the next request joins again.
  if (!mine.needs_cleanup) mine.polls = subscription == State::denied;
  const bool stay = (mine.polls ? subscription == State::denied && attempt.first : live) ||
                    (subscription == State::subscribing && mine.needs_cleanup);
  const bool test_publish = live && loop_.now() >= next_publish_test_;
  if (test_publish) next_publish_test_ = loop_.now() + refusal_memory;

  const std::string ttl = std::to_string(mine.mode.ttl.count());
  const std::string kind = kind_of(mine.mode);
  const std::string entry = as_waiter ? queue_entry(mine) : "";
  const std::string ticket = std::to_string(mine.ticket);
  const std::array<std::string_view, 7> arguments{
      mine.value(), ttl, kind, entry, ticket, stay ? "stay" : "leave", "test"};
  const std::size_t count = test_publish ? 7 : as_waiter ? 6 : mine.grouped() ? 3 : 2;

  const bool needed_cleanup = std::exchange(claim->needs_cleanup, claim->needs_cleanup || stay);
  auto on_reply = [=, this, sent = as_waiter ? loop_.now() : Time{},
                   done = std::move(done)](const Response& response) {
    if (response.error && !response.error->fault.may_have_run)
      claim->needs_cleanup = needed_cleanup;
    if (response.error && response.error->fault.may_have_run && !response.side_key_refused())
      redis_claim(*claim).in_doubt = true;
    if (response.error && test_publish) next_publish_test_ = {};
    if (with_queue && !claim->mode.fencing && response.side_key_refused()) {
      return acquire_by_script(claim, attempt, false, noting_refusal(*response.error, done));
    }
    if (response.error) {
      // A waiter rides out a full server, as it does an outage.
      Fault fault = response.error->fault;
      fault.transient |= attempt.contended && response.error->kind == ServerError::Kind::full;
      return done(std::move(fault));
    }

    const bool had_ticket = redis_claim(*claim).ticket != 0;
    Result<Answer> result = answer_in(response.reply, redis_claim(*claim), attempt);
    Answer* answer = std::get_if<Answer>(&result);
    if (answer == nullptr) return done(std::move(result));
    if (as_waiter) claim->needs_cleanup = stay && !answer->granted;
    if (live && had_ticket && !was_queued(response.reply))
      listener_.waiter_was_dropped(claim->token);
    if (publish_failed(response.reply)) {
      publishing_.until = next_publish_test_;
      warn_of_polling("publish from a script (+publish)");
    }
    if (answer->granted) return on_granted(claim, response, *answer, done);
    Time& waited_at = redis_claim(*claim).waited_at;
    const bool maybe_offered =
        missed_an_offer(response.reply) || (had_ticket && !was_queued(response.reply));
    waited_at = maybe_offered ? never : std::max(waited_at, sent);
    const bool polls = redis_claim(*claim).polls || publishing_.stands(loop_);
    answer->queued = stay && !polls;
    if (!live || polls) {
      answer->probe_after = attempt.contended
                                ? next_poll(redis_claim(*claim), waiters_ahead(response.reply))
                                : Millis::zero();
    }
    answer->polling_round = round_for(options_, with_queue);
    done(*answer);
  };
  router_.send({.command = {mine.grouped() ? scripts::group_acquire : scripts::acquire,
                            keys_.of(mine, with_queue, mine.mode.fencing),
                            std::span{arguments}.first(count)},
                .slot = mine.slot,
                .done = std::move(on_reply),
                .traffic = {.replicas = mine.mode.replicas},
                .takes_lock = true,
                .keeps_order = as_waiter,
                .batch = batch});
}

std::string RedisBackend::queue_client(const RedisClaim& claim) const {
  return claim.polls ? "poll:" + router_.client_id() : router_.client_id();
}

std::string RedisBackend::queue_entry(const RedisClaim& claim) const {
  std::string entry = "1 ";
  entry.append(kind_of(claim.mode)).append(1, ' ').append(queue_client(claim)).append(1, ' ');
  entry.append(std::to_string(std::min(claim.mode.ttl, claim_lease).count()));
  return entry.append(1, ' ').append(claim.value());
}

// Whether a waiter would hear of its turn. That takes both a subscription and a PUBLISH.
Subscription::State RedisBackend::wake_ups(Slot slot) {
  if (publishing_.stands(loop_)) return Subscription::State::denied;
  const Subscription::State state = router_.subscribe(slot);
  if (state == Subscription::State::denied) warn_of_polling("subscribe to its channel");
  return state;
}

void RedisBackend::warn_of_polling(std::string_view action) {
  if (!options_.queue || std::exchange(warned_of_polling_, true)) return;
  listener_.report(
      {.kind = Event::Kind::polling,
       .message = router_.address() + " doesn't let this client " + std::string{action} +
                  ", so its waiters poll" +
                  (router_.behind_strict_proxy() ? "; this proxy passes no messages on"
                                                 : "; docs/deployments.md has the ACL")});
}

}  // namespace latchkey::detail::redis
