#include "redis/locks.hpp"

#include <algorithm>
#include <array>
#include <lua_scripts.hpp>

#include "redis/decode.hpp"
#include "redis/values.hpp"

namespace latchkey::detail::redis {
namespace {

/// How long a waiter has to claim a lock that was handed to it.
constexpr Millis claim_lease{1000};
constexpr Millis polling_interval{50};
/// How long side keys are left alone after the server has refused them.
constexpr Millis refusal_memory{10'000};

bool grouped(const Claim& claim) {
  return claim.mode.sharing != Sharing::exclusive;
}

std::string kind_of(const Mode& mode) {
  if (mode.sharing == Sharing::permit) return "permits:" + std::to_string(mode.permits);
  return mode.sharing == Sharing::shared ? "shared" : "exclusive";
}

/// A script's keys, in the order that all of them take: lock, holders, queue, fence counter.
class Keys {
 public:
  Keys(std::string_view prefix, const Claim& claim, bool queue, bool counter)
      : slot{slot_of(claim.key)} {
    views_[0] = claim.key;
    if (grouped(claim)) add(side_key(prefix, slot, "holders", claim.key));
    if (queue) add(side_key(prefix, slot, "queue", claim.key));
    if (counter) add(side_key(prefix, slot, "fence"));
  }
  Keys(const Keys&) = delete;
  Keys& operator=(const Keys&) = delete;
  ~Keys() = default;

  [[nodiscard]] Command::Words words() const { return {views_.data(), count_ + 1}; }

  const Slot slot;

 private:
  void add(std::string key) {
    views_[count_ + 1] = side_keys_[count_] = std::move(key);
    ++count_;
  }

  std::array<std::string, 3> side_keys_;
  std::array<std::string_view, 4> views_;
  std::size_t count_ = 0;
};

Answer too_young(const Response& response) {
  return {.probe_after = std::min<Duration>(response.grace_left, probe_interval)};
}

}  // namespace

void RedisLocks::acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) {
  const Mode& mode = claim->mode;
  if (std::exchange(redis_claim(*claim).may_hold, true) || attempt.contended || mode.fencing ||
      grouped(*claim)) {
    return run_acquire(claim, attempt, mode.fencing || may_queue(), std::move(done));
  }
  auto on_reply = [this, claim, done = std::move(done)](const Response& response) {
    redis_claim(*claim).may_hold =
        response.error ? response.error->fault.may_have_run : response.reply.text().has_value();
    if (response.error) return done(response.error->fault);
    if (response.grace_left > Duration::zero()) return done(too_young(response));
    if (response.reply.is_nil()) return done(Answer{.probe_after = {}});
    if (response.reply.text() != "OK") return done(unexpected_reply());
    confirm(response, claim->mode, claim->mode.ttl, Answer{.granted = true}, done);
  };
  router_.send({.command = {"SET", claim->key, redis_claim(*claim).value(), "NX", "PX",
                            std::to_string(mode.ttl.count())},
                .slot = slot_of(claim->key),
                .done = std::move(on_reply),
                .lane = {.replicas = mode.replicas},
                .takes_lock = true});
}

void RedisLocks::renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) {
  const Keys keys{options_.prefix, *claim, false, false};
  const std::string ttl = std::to_string(renewal.check ? 0 : renewal.ttl.count());
  const std::array<std::string_view, 2> arguments{redis_claim(*claim).value(), ttl};
  auto on_reply = [this, claim, renewal, done = std::move(done)](const Response& response) {
    if (response.error) return done(response.error->fault);
    const Result<bool> kept = yes_or_no(response.reply);
    if (const Fault* fault = std::get_if<Fault>(&kept)) return done(*fault);
    const Renewed renewed{std::get<bool>(kept)};
    if (!renewed.held || renewal.check) return done(renewed);
    confirm(response, claim->mode, renewal.ttl, renewed, done);
  };
  router_.send({.command = {grouped(*claim) ? scripts::group_extend : scripts::extend, keys.words(),
                            arguments},
                .slot = keys.slot,
                .done = std::move(on_reply),
                .lane = {true, claim->mode.replicas},
                .patience = renewal.timeout});
}

void RedisLocks::release(const ClaimPtr& claim, Done<bool> done) {
  run_release(claim, may_queue(), std::move(done));
}

void RedisLocks::run_acquire(const ClaimPtr& claim, Attempt attempt, bool with_queue,
                             Done<Answer> done) {
  const Keys keys{options_.prefix, *claim, with_queue, claim->mode.fencing};
  const bool in_turn = with_queue && attempt.contended;
  // A release takes a waiter that isn't subscribed for dead, so joining has to come second.
  const auto hearing =
      in_turn && attempt.wait ? router_.listen(keys.slot) : Subscription::State::down;
  if (hearing == Subscription::State::denied) warn_of_polling("subscribe to its channel");
  const bool live = hearing == Subscription::State::live;
  const bool stay = live || (hearing == Subscription::State::coming && claim->needs_cleanup);

  const std::string ttl = std::to_string(claim->mode.ttl.count());
  const std::string kind = kind_of(claim->mode);
  const std::string entry = in_turn ? entry_of(*claim) : "";
  const std::string ticket = std::to_string(redis_claim(*claim).ticket);
  const std::array<std::string_view, 6> arguments{
      redis_claim(*claim).value(), ttl, kind, entry, ticket, stay ? "stay" : "leave"};

  const bool needed_cleanup = std::exchange(claim->needs_cleanup, claim->needs_cleanup || stay);
  auto on_reply = [=, this, done = std::move(done)](const Response& response) {
    if (response.error && !response.error->fault.may_have_run)
      claim->needs_cleanup = needed_cleanup;
    if (with_queue && !claim->mode.fencing && response.side_key_refused()) {
      return run_acquire(claim, attempt, false, noting_refusal(*response.error, done));
    }
    if (response.error) return done(response.error->fault);
    if (response.grace_left > Duration::zero()) return done(too_young(response));

    const bool had_ticket = redis_claim(*claim).ticket != 0;
    Result<Answer> result = answer_in(response.reply, redis_claim(*claim), attempt);
    Answer* answer = std::get_if<Answer>(&result);
    if (answer == nullptr) return done(std::move(result));
    if (in_turn) claim->needs_cleanup = stay && !answer->granted;
    answer->queued = stay;
    if (response.reply[3].integer() != 1 && had_ticket && live)
      listener_.waiter_was_dropped(claim->token);
    if (answer->granted) return confirm(response, claim->mode, claim->mode.ttl, *answer, done);
    if (!live) answer->probe_after = attempt.contended ? polling_interval : Millis::zero();
    done(*answer);
  };
  router_.send(
      {.command = {grouped(*claim) ? scripts::group_acquire : scripts::acquire, keys.words(),
                   std::span{arguments}.first(in_turn           ? 6
                                              : grouped(*claim) ? 3
                                                                : 2)},
       .slot = keys.slot,
       .done = std::move(on_reply),
       .lane = {.replicas = claim->mode.replicas},
       .takes_lock = true});
}

void RedisLocks::run_release(const ClaimPtr& claim, bool with_queue, Done<bool> done) {
  const Keys keys{options_.prefix, *claim, with_queue, false};
  const bool leave = with_queue && claim->needs_cleanup;
  const std::string entry = leave ? entry_of(*claim) : "";
  const std::array<std::string_view, 2> arguments{redis_claim(*claim).value(), entry};
  auto on_reply = [this, claim, with_queue, done = std::move(done)](const Response& response) {
    if (with_queue && response.side_key_refused()) {
      return run_release(claim, false, noting_refusal(*response.error, done));
    }
    response.error ? done(response.error->fault) : done(yes_or_no(response.reply));
  };
  router_.send({{grouped(*claim) ? scripts::group_release : scripts::release, keys.words(),
                 std::span{arguments}.first(leave ? 2 : 1)},
                keys.slot,
                std::move(on_reply)});
}

// Passes a success on once the replicas that the lock asks for have it.
template <class T>
void RedisLocks::confirm(const Response& response, const Mode& mode, Millis ttl, T success,
                         const Done<T>& done) {
  if (mode.replicas == 0) return done(success);
  // Half, to leave time for taking the key back, or for using it.
  const Time deadline = loop_.now() + Duration{std::min(options_.timeout, ttl)} / 2;
  response.lane->confirm(deadline, [success, done](Result<bool> result) {
    Fault* fault = std::get_if<Fault>(&result);
    fault != nullptr ? done(std::move(*fault)) : done(success);
  });
}

std::string RedisLocks::entry_of(const Claim& claim) const {
  return "1 " + kind_of(claim.mode) + ' ' + router_.client_id() + ' ' +
         std::to_string(std::min(claim.mode.ttl, claim_lease).count()) + ' ' +
         redis_claim(claim).value();
}

bool RedisLocks::may_queue() const {
  return !refused_until_ || loop_.now() >= *refused_until_;
}

// Only when the request works without the side keys is it known that they were to blame.
template <class T>
Done<T> RedisLocks::noting_refusal(const ServerError& error, Done<T> done) {
  if (error.kind == ServerError::Kind::migrating) return done;
  return [this, done = std::move(done)](Result<T> result) {
    if (std::holds_alternative<T>(result)) {
      refused_until_ = loop_.now() + refusal_memory;
      warn_of_polling("use a lock's queue");
    }
    done(std::move(result));
  };
}

void RedisLocks::warn_of_polling(std::string_view action) {
  if (std::exchange(warned_of_polling_, true)) return;
  listener_.report(
      {.kind = Event::Kind::polling,
       .message = router_.address() + " doesn't let this client " + std::string{action} +
                  ", so its waiters poll and can be overtaken; docs/deployments.md has the ACL"});
}

}  // namespace latchkey::detail::redis
