// RedisBackend: the requests that take, renew and release a lock.

#include <algorithm>
#include <array>
#include <lua_scripts.hpp>

#include "redis/backend.hpp"
#include "redis/decode.hpp"

namespace latchkey::detail::redis {
namespace {

/// How long a waiter has to claim a lock that was handed to it.
constexpr Millis claim_lease{1000};
constexpr Millis polling_interval{50};
/// How long something that the server has refused is left alone.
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

Answer busy_during_grace(const Response& response) {
  return {.probe_after = std::min<Duration>(response.grace_left, probe_interval)};
}

}  // namespace

ClaimPtr RedisBackend::make_claim(Claim claim) const {
  return std::make_shared<RedisClaim>(std::move(claim));
}

void RedisBackend::acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) {
  const bool may_hold = std::exchange(redis_claim(*claim).may_hold, true);
  if (!may_hold && !attempt.contended && !claim->mode.fencing && !grouped(*claim)) {
    return acquire_by_set(claim, std::move(done));
  }
  const bool with_queue = claim->mode.fencing || !side_keys_.stands(loop_);
  acquire_by_script(claim, attempt, with_queue, std::move(done));
}

void RedisBackend::acquire_by_set(const ClaimPtr& claim, Done<Answer> done) {
  auto on_reply = [this, claim, done = std::move(done)](const Response& response) {
    bool& may_hold = redis_claim(*claim).may_hold;
    if (response.error) {
      may_hold = response.error->fault.may_have_run;
      return done(response.error->fault);
    }
    if (response.grace_left > Duration::zero() || response.reply.is_nil()) {
      may_hold = false;
      return done(response.reply.is_nil() ? Answer{.probe_after = {}}
                                          : busy_during_grace(response));
    }
    if (response.reply.text() != "OK") return done(unexpected_reply());
    confirm(response, claim->mode, claim->mode.ttl, Answer{.granted = true}, done);
  };
  router_.send({.command = {"SET", claim->key, redis_claim(*claim).value(), "NX", "PX",
                            std::to_string(claim->mode.ttl.count())},
                .slot = slot_of(claim->key),
                .done = std::move(on_reply),
                .traffic = {.replicas = claim->mode.replicas},
                .takes_lock = true});
}

void RedisBackend::acquire_by_script(const ClaimPtr& claim, Attempt attempt, bool with_queue,
                                     Done<Answer> done) {
  using State = Subscription::State;
  const RedisClaim& mine = redis_claim(*claim);
  const Keys keys{options_.prefix, mine, with_queue, mine.mode.fencing};
  const bool as_waiter = with_queue && attempt.contended;
  // A release takes a waiter that isn't subscribed for dead, so joining has to come second.
  const State subscription = as_waiter && attempt.wait ? wake_ups(keys.slot) : State::down;
  const bool live = subscription == State::live;
  const bool stay = live || (subscription == State::subscribing && mine.needs_cleanup);
  const bool test_publish = live && loop_.now() >= next_publish_test_;
  if (test_publish) next_publish_test_ = loop_.now() + refusal_memory;

  const std::string ttl = std::to_string(mine.mode.ttl.count());
  const std::string kind = kind_of(mine.mode);
  const std::string entry = as_waiter ? queue_entry(mine) : "";
  const std::string ticket = std::to_string(mine.ticket);
  const std::array<std::string_view, 7> arguments{
      mine.value(), ttl, kind, entry, ticket, stay ? "stay" : "leave", "test"};
  const std::size_t count = test_publish ? 7 : as_waiter ? 6 : grouped(mine) ? 3 : 2;

  const bool needed_cleanup = std::exchange(claim->needs_cleanup, claim->needs_cleanup || stay);
  auto on_reply = [=, this, done = std::move(done)](const Response& response) {
    if (response.error && !response.error->fault.may_have_run)
      claim->needs_cleanup = needed_cleanup;
    if (response.error && test_publish) next_publish_test_ = {};
    if (with_queue && !claim->mode.fencing && response.side_key_refused()) {
      return acquire_by_script(claim, attempt, false, noting_refusal(*response.error, done));
    }
    if (response.error) return done(response.error->fault);
    if (response.grace_left > Duration::zero()) return done(busy_during_grace(response));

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
    if (answer->granted) return confirm(response, claim->mode, claim->mode.ttl, *answer, done);
    const bool polls = publishing_.stands(loop_);
    answer->queued = stay && !polls;
    if (!live || polls) answer->probe_after = attempt.contended ? polling_interval : Millis::zero();
    done(*answer);
  };
  router_.send({.command = {grouped(mine) ? scripts::group_acquire : scripts::acquire, keys.words(),
                            std::span{arguments}.first(count)},
                .slot = keys.slot,
                .done = std::move(on_reply),
                .traffic = {.replicas = mine.mode.replicas},
                .takes_lock = true});
}

void RedisBackend::renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) {
  const Keys keys{options_.prefix, *claim, false, false};
  const std::string ttl = std::to_string(renewal.ttl.count());
  const std::array<std::string_view, 2> arguments{redis_claim(*claim).value(), ttl};
  auto on_reply = [this, claim, renewal, done = std::move(done)](const Response& response) {
    if (response.error) return done(response.error->fault);
    const Result<bool> held = yes_or_no(response.reply);
    if (const Fault* fault = std::get_if<Fault>(&held)) return done(*fault);
    const Renewed renewed{.held = std::get<bool>(held)};
    if (!renewed.held) look_for_second_server(*claim, *response.node);
    // A check asks for no more time, and after a failover there may be no replica to confirm it.
    if (!renewed.held || renewal.check) return done(renewed);
    confirm(response, claim->mode, renewal.ttl, renewed, done);
  };
  router_.send({.command = {grouped(*claim) ? scripts::group_extend : scripts::extend, keys.words(),
                            arguments},
                .slot = keys.slot,
                .done = std::move(on_reply),
                .traffic = {Traffic::Kind::renewals, claim->mode.replicas, renewal.timeout}});
}

// A TCP proxy or a virtual IP that is pointed elsewhere may leave old connections where they are.
// If the connection for calls still sees a lock that the renewal has missed, that has happened.
void RedisBackend::look_for_second_server(const Claim& claim, Node& node) {
  const Traffic calls{.replicas = claim.mode.replicas};
  if (loop_.now() < next_second_server_test_ || !node.connection_for(calls).ready()) return;
  next_second_server_test_ = loop_.now() + Millis{1000};
  const Keys keys{options_.prefix, claim, false, false};
  const std::array<std::string_view, 2> arguments{redis_claim(claim).value(), "1"};
  const auto on_reply = [](const Response& response) {
    if (response.reply.integer() != 1) return;
    response.node->disconnect(outage("new connections to this address reach another server"));
  };
  router_.send({{grouped(claim) ? scripts::group_extend : scripts::extend, keys.words(), arguments},
                keys.slot,
                on_reply,
                calls});
}

void RedisBackend::release(const ClaimPtr& claim, Done<bool> done) {
  release_by_script(claim, !side_keys_.stands(loop_), std::move(done));
}

void RedisBackend::break_lock(const std::string& key, LockInfo::Kind kind,
                              const LockInfo::Holder& holder, Done<bool> done) {
  // Readers and permit holders have one release script.
  const bool group = kind == LockInfo::Kind::shared || kind == LockInfo::Kind::permits;
  const Mode mode{.sharing = group ? Sharing::shared : Sharing::exclusive};
  release(make_claim({key, holder.token, holder.owner, mode}), std::move(done));
}

void RedisBackend::release_by_script(const ClaimPtr& claim, bool with_queue, Done<bool> done) {
  const RedisClaim& mine = redis_claim(*claim);
  const Keys keys{options_.prefix, mine, with_queue, false};
  const bool leave_queue = with_queue && mine.needs_cleanup;
  const std::string entry = leave_queue ? queue_entry(mine) : "";
  const std::array<std::string_view, 2> arguments{mine.value(), entry};
  auto on_reply = [this, claim, with_queue, done = std::move(done)](const Response& response) {
    if (with_queue && response.side_key_refused()) {
      return release_by_script(claim, false, noting_refusal(*response.error, done));
    }
    response.error ? done(response.error->fault) : done(yes_or_no(response.reply));
  };
  router_.send({{grouped(mine) ? scripts::group_release : scripts::release, keys.words(),
                 std::span{arguments}.first(leave_queue ? 2 : 1)},
                keys.slot,
                std::move(on_reply)});
}

// Passes a success on once the replicas that the lock asks for have it.
template <class T>
void RedisBackend::confirm(const Response& response, const Mode& mode, Millis ttl, T success,
                           const Done<T>& done) {
  if (mode.replicas == 0) return done(success);
  // Half, to leave time for taking the key back, or for using it.
  const Time deadline = loop_.now() + Duration{std::min(options_.timeout, ttl)} / 2;
  response.connection->confirm(mode.replicas, deadline, [success, done](Result<bool> result) {
    Fault* fault = std::get_if<Fault>(&result);
    fault != nullptr ? done(std::move(*fault)) : done(success);
  });
}

std::string RedisBackend::queue_entry(const RedisClaim& claim) const {
  std::string entry = "1 ";
  entry.append(kind_of(claim.mode)).append(1, ' ').append(router_.client_id()).append(1, ' ');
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

// Only when the request works without the side keys is it known that they were to blame.
template <class T>
Done<T> RedisBackend::noting_refusal(const ServerError& error, Done<T> done) {
  if (error.kind == ServerError::Kind::migrating) return done;
  return [this, done = std::move(done)](Result<T> result) {
    if (std::holds_alternative<T>(result)) {
      side_keys_.until = loop_.now() + refusal_memory;
      warn_of_polling("use a lock's queue");
    }
    done(std::move(result));
  };
}

void RedisBackend::warn_of_polling(std::string_view action) {
  if (std::exchange(warned_of_polling_, true)) return;
  listener_.report(
      {.kind = Event::Kind::polling,
       .message = router_.address() + " doesn't let this client " + std::string{action} +
                  ", so its waiters poll and can be overtaken" +
                  (router_.behind_strict_proxy() ? "; this proxy passes no messages on"
                                                 : "; docs/deployments.md has the ACL")});
}

}  // namespace latchkey::detail::redis
