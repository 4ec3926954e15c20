#include "redis/backend.hpp"

#include <algorithm>
#include <array>
#include <lua_scripts.hpp>

#include <latchkey/client.hpp>
#include <latchkey/detail/order.hpp>

#include "redis/router.hpp"
#include "redis/values.hpp"

namespace latchkey::detail::redis {
namespace {

/// How long a waiter has to claim a lock that was handed to it.
constexpr Millis claim_lease{1000};
constexpr Millis polling_interval{50};
/// How long side keys are left alone after the server has refused them.
constexpr Millis refusal_memory{10'000};

enum AcquireStatus : std::int64_t { busy = 0, granted = 1, other_type = 2, other_permits = 3 };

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

std::optional<Millis> time_left(Reply reply) {
  const std::int64_t left = reply.integer().value_or(-1);
  return left < 0 ? std::nullopt : std::optional{Millis{left}};
}

Result<LockInfo> lock_info_in(Reply reply) {
  const auto kind = reply[0].text();
  if (!kind) return unexpected_reply();
  LockInfo info{.remaining = time_left(reply[1]),
                .waiters = static_cast<std::size_t>(
                    std::max<std::int64_t>(reply[2].integer().value_or(0), 0))};
  if (kind == "exclusive") info.kind = LockInfo::Kind::exclusive;
  if (kind == "shared") info.kind = LockInfo::Kind::shared;
  if (kind == "foreign") info.kind = LockInfo::Kind::foreign;
  if (constexpr std::string_view permits = "permits:"; kind->starts_with(permits)) {
    info.kind = LockInfo::Kind::permits;
    info.permits = static_cast<int>(parse_number(kind->substr(permits.size())).value_or(0));
  }
  for (std::size_t index = 3; index + 1 < reply.size(); index += 2) {
    const std::string_view value = reply[index].text().value_or("");
    const std::string_view token = value.substr(0, value.find(' '));
    const std::string_view owner = value.substr(std::min(token.size() + 1, value.size()));
    info.holders.push_back({std::string{token}, std::string{owner}, time_left(reply[index + 1])});
  }
  return info;
}

class RedisBackend final : public Backend {
 public:
  RedisBackend(Loop& loop, Listener& listener, const ClientOptions& options, const Config& config,
               std::shared_ptr<const TlsContext> tls)
      : loop_{loop},
        listener_{listener},
        options_{options},
        address_{config.address()},
        router_{loop, listener, options, config, std::move(tls)} {}

  [[nodiscard]] std::string address() const override { return address_; }
  void admit(const Mode& /*mode*/, std::size_t /*keys*/) const override {}
  [[nodiscard]] std::string side_key(std::string_view kind, std::string_view key) const override {
    return redis::side_key(options_.prefix, slot_of(key), kind, key);
  }
  Values* values() override { return &values_; }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    const Mode& mode = claim->mode;
    if (!attempt.first || mode.fencing || grouped(*claim)) {
      return run_acquire(claim, attempt, mode.fencing || may_queue(), std::move(done));
    }
    auto on_reply = [this, claim, done = std::move(done)](const Response& response) {
      if (response.error) return done(response.error->fault);
      if (response.grace_left > Duration::zero()) return done(too_young(response));
      if (response.reply.is_nil()) return done(Answer{.probe_after = {}});
      if (response.reply.text() != "OK") return done(unexpected_reply());
      confirm(response, claim->mode, claim->mode.ttl, Answer{.granted = true}, done);
    };
    router_.send(
        {.command = {"SET", claim->key, claim->value, "NX", "PX", std::to_string(mode.ttl.count())},
         .slot = slot_of(claim->key),
         .done = std::move(on_reply),
         .lane = {.replicas = mode.replicas},
         .takes_lock = true});
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<bool> done) override {
    const Keys keys{options_.prefix, *claim, false, false};
    const std::string ttl = std::to_string(renewal.ttl.count());
    const std::array<std::string_view, 2> arguments{claim->value, ttl};
    auto on_reply = [this, claim, renewal, done = std::move(done)](const Response& response) {
      if (response.error) return done(response.error->fault);
      const Result<bool> kept = yes_or_no(response.reply);
      if (response.reply.integer() != 1 || renewal.ttl == Millis::zero()) return done(kept);
      confirm(response, claim->mode, renewal.ttl, true, done);
    };
    router_.send({.command = {grouped(*claim) ? scripts::group_extend : scripts::extend,
                              keys.words(), arguments},
                  .slot = keys.slot,
                  .done = std::move(on_reply),
                  .lane = {true, claim->mode.replicas},
                  .patience = renewal.patience});
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    run_release(claim, may_queue(), std::move(done));
  }

  void ping(Done<bool> done) override {
    router_.send({{"PING"}, 0, decoded(std::move(done), [](Reply reply) -> Result<bool> {
                    if (reply.text() != "PONG") return unexpected_reply();
                    return true;
                  })});
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    const auto report = decoded(std::move(done), lock_info_in);
    const auto on_reply = [this, key, report](const Response& response) {
      if (!side_key_refused(response)) return report(response);
      router_.send({{scripts::inspect, {key}, {}}, slot_of(key), report});
    };
    router_.send({{scripts::inspect, {key, side_key("holders", key), side_key("queue", key)}, {}},
                  slot_of(key),
                  on_reply});
  }

  void describe(Done<Facts> done) override {
    router_.send({{"INFO"}, 0, decoded(std::move(done), [](Reply reply) -> Result<Facts> {
                    return parse_info(reply.text().value_or(""));
                  })});
  }

 private:
  void run_acquire(const ClaimPtr& claim, Attempt attempt, bool with_queue, Done<Answer> done) {
    const Keys keys{options_.prefix, *claim, with_queue, claim->mode.fencing};
    const bool in_turn = with_queue && attempt.contended;
    // A release takes a waiter that isn't subscribed for dead, so joining has to come second.
    const auto hearing =
        in_turn && attempt.wait ? router_.listen(keys.slot) : Subscription::State::down;
    if (hearing == Subscription::State::denied) warn_of_polling("subscribe to its channel");
    const bool live = hearing == Subscription::State::live;
    const bool stay = live || (hearing == Subscription::State::coming && claim->enlisted);

    const std::string ttl = std::to_string(claim->mode.ttl.count());
    const std::string kind = kind_of(claim->mode);
    const std::string entry = in_turn ? entry_of(*claim) : "";
    const std::string ticket = std::to_string(claim->ticket);
    const std::array<std::string_view, 6> arguments{claim->value, ttl,    kind,
                                                    entry,        ticket, stay ? "stay" : "leave"};

    const bool was_enlisted = std::exchange(claim->enlisted, claim->enlisted || stay);
    auto on_reply = [=, this, done = std::move(done)](const Response& response) {
      if (response.error && !response.error->fault.may_have_run) claim->enlisted = was_enlisted;
      if (with_queue && !claim->mode.fencing && side_key_refused(response)) {
        return run_acquire(claim, attempt, false, noting_refusal(*response.error, done));
      }
      if (response.error) return done(response.error->fault);
      if (response.grace_left > Duration::zero()) return done(too_young(response));

      const bool had_ticket = claim->ticket != 0;
      Result<Answer> result = read_answer(response.reply, *claim, attempt);
      Answer* answer = std::get_if<Answer>(&result);
      if (answer == nullptr) return done(std::move(result));
      if (in_turn) claim->enlisted = stay && !answer->granted;
      answer->queued = stay;
      answer->rejoined = answer->rejoined && had_ticket && live;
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

  static Result<Answer> read_answer(Reply reply, Claim& claim, Attempt attempt) {
    const auto status = reply.integer() ? granted : reply[0].integer();
    const auto number = reply.integer() ? reply.integer() : reply[1].integer();
    if (!status || !number || *status < busy || *status > other_permits) return unexpected_reply();
    if (status == granted && claim.mode.fencing && *number <= 0) return unexpected_reply();
    if (const std::int64_t ticket = reply[2].integer().value_or(0); ticket > 0)
      claim.ticket = ticket;

    if (status == other_permits) {
      return Fault{Errc::invalid_argument,
                   "it was asked for with " + std::to_string(claim.mode.permits) +
                       " permits, but its holders use " + std::to_string(*number) +
                       "; every caller must give the same count"};
    }
    if (status == other_type && attempt.wait) {
      return Fault{Errc::refused,
                   "the key holds another type of data and has no TTL, so the wait "
                   "would never end; use another name, or delete the key"};
    }
    Answer answer{.granted = status == granted, .rejoined = reply[3].integer() != 1};
    if (answer.granted) {
      answer.fence = *number;
    } else if (*number >= 0 && *number < probe_interval.count()) {
      answer.probe_after = std::max(Millis{*number + 1}, Millis{10});  // Just after it expires.
    }
    return answer;
  }

  void run_release(const ClaimPtr& claim, bool with_queue, Done<bool> done) {
    const Keys keys{options_.prefix, *claim, with_queue, false};
    const bool leave = with_queue && claim->enlisted;
    const std::string entry = leave ? entry_of(*claim) : "";
    const std::array<std::string_view, 2> arguments{claim->value, entry};
    auto on_reply = [this, claim, with_queue, done = std::move(done)](const Response& response) {
      if (with_queue && side_key_refused(response)) {
        return run_release(claim, false, noting_refusal(*response.error, done));
      }
      response.error ? done(response.error->fault) : done(yes_or_no(response.reply));
    };
    router_.send({{grouped(*claim) ? scripts::group_release : scripts::release, keys.words(),
                   std::span{arguments}.first(leave ? 2 : 1)},
                  keys.slot,
                  std::move(on_reply)});
  }

  /// Passes a success on once the replicas that the lock asks for have it.
  template <class T>
  void confirm(const Response& response, const Mode& mode, Millis ttl, T success,
               const Done<T>& done) {
    if (mode.replicas == 0) return done(success);
    // Half, to leave time for taking the key back, or for using it.
    const Time deadline = loop_.now() + Duration{std::min(options_.timeout, ttl)} / 2;
    response.lane->confirm(deadline, [success, done](Result<bool> result) {
      Fault* fault = std::get_if<Fault>(&result);
      fault != nullptr ? done(std::move(*fault)) : done(success);
    });
  }

  static Answer too_young(const Response& response) {
    return {.probe_after = std::min<Duration>(response.grace_left, probe_interval)};
  }

  [[nodiscard]] std::string entry_of(const Claim& claim) const {
    return "1 " + kind_of(claim.mode) + ' ' + router_.client_id() + ' ' +
           std::to_string(std::min(claim.mode.ttl, claim_lease).count()) + ' ' + claim.value;
  }

  [[nodiscard]] bool may_queue() const { return !refused_until_ || loop_.now() >= *refused_until_; }

  static bool side_key_refused(const Response& response) {
    if (!response.error) return false;
    const auto& [kind, fault] = *response.error;
    return kind == ServerError::Kind::migrating || kind == ServerError::Kind::cross_slot ||
           kind == ServerError::Kind::no_permission;
  }

  /// Only when the request works without the side keys is it known that they were to blame.
  template <class T>
  Done<T> noting_refusal(const ServerError& error, Done<T> done) {
    if (error.kind == ServerError::Kind::migrating) return done;
    return [this, done = std::move(done)](Result<T> result) {
      if (std::holds_alternative<T>(result)) {
        refused_until_ = loop_.now() + refusal_memory;
        warn_of_polling("use a lock's queue");
      }
      done(std::move(result));
    };
  }

  void warn_of_polling(std::string_view action) {
    if (std::exchange(warned_of_polling_, true)) return;
    listener_.report(
        {.kind = Event::Kind::polling,
         .message = address_ + " doesn't let this client " + std::string{action} +
                    ", so its waiters poll and can be overtaken; docs/deployments.md has the ACL"});
  }

  Loop& loop_;
  Listener& listener_;
  const ClientOptions& options_;
  const std::string address_;
  Router router_;
  RedisValues values_{router_};
  std::optional<Time> refused_until_;
  bool warned_of_polling_ = false;
};

}  // namespace

BackendFactory backend_factory(Config config) {
  auto tls = config.tls ? TlsContext::create(*config.tls) : nullptr;
  // Built on first use, and a fork in the middle of that would hang the child.
  side_key({}, 0, {});
  const ReplyReader warm_up;
  return [config = std::move(config), tls = std::move(tls)](Loop& loop, Listener& listener,
                                                            const ClientOptions& options) {
    return std::make_unique<RedisBackend>(loop, listener, options, config, tls);
  };
}

}  // namespace latchkey::detail::redis

namespace latchkey {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the two arguments below can't both move it.
Client::Client(std::string_view url, ClientOptions options)
    : Client{options, detail::redis::backend_factory(detail::redis::Config::parse(url, options))} {}

}  // namespace latchkey
