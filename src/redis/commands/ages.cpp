// RedisBackend: the side key that says for how long an exclusive lock has been held.

#include <algorithm>
#include "redis/commands/scripts.hpp"

#include <latchkey/detail/base/limits.hpp>
#include "redis/commands/backend.hpp"

namespace latchkey::detail::redis {
namespace {

/// Such a renewal joins no batch. Past this rate, a lock's age waits for a later renewal.
constexpr int max_ages_per_second = 200;

}  // namespace

bool RedisBackend::age_is_due(const RedisClaim& claim, const Renewal& renewal) {
  if (renewal.check || claim.grouped() || side_keys_.stands(loop_)) return false;
  const Time now = loop_.now();
  if (now + renewal.ttl < claim.age_expiry) return false;
  // Nobody inspects a recipe's own locks, and some are left to expire.
  if (claim.key.find(side_key_mark) != std::string::npos) return false;
  if (now >= ages_counted_until_) {
    ages_counted_until_ = now + Millis{1000};
    ages_written_ = 0;
  }
  return ++ages_written_ <= max_ages_per_second;
}

// The key outlasts the lease, so that few renewals have to write it. It holds the age that the lock
// will have when the key expires, so reading it takes only its PTTL and no clock.
void RedisBackend::renew_with_age(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) {
  RedisClaim& mine = redis_claim(*claim);
  const Millis lease = std::max(renewal.ttl, mine.mode.ttl);
  const Millis lifetime = lease + std::min<Millis>(9 * lease, std::chrono::hours{1});
  const Millis final_age = std::chrono::floor<Millis>(renewal.age) + lifetime;
  mine.age_expiry = loop_.now() + lifetime;

  auto on_reply = [this, claim, renewal, had_age = std::exchange(mine.may_have_age, true),
                   done = std::move(done)](const Response& response) {
    RedisClaim& renewed = redis_claim(*claim);
    if (response.side_key_refused()) {
      renewed.may_have_age = had_age;
      return renew(claim, renewal, done);
    }
    if (response.error) renewed.age_expiry = {};
    on_extension(claim, renewal, false, true, response, done);
  };
  router_.send({.command = {scripts::extend,
                            {mine.key, side_key("age", mine.key)},
                            {mine.value(), std::to_string(renewal.ttl.count()),
                             mine.token + ' ' + std::to_string(final_age.count()),
                             std::to_string(lifetime.count())}},
                .slot = mine.slot,
                .done = std::move(on_reply),
                .traffic = {Traffic::Kind::renewals, mine.mode.replicas, renewal.timeout}});
}

// It goes ahead of the request that ends the hold, as an EVAL, so that it has run when that is
// answered. If it fails, the key expires, and meanwhile names a token that no lock has.
void RedisBackend::delete_age(const std::string& key, std::string_view age_key,
                              std::string_view token) {
  Command command{scripts::delete_age, {key, age_key}, {token}};
  command.inline_script();
  router_.send({std::move(command), slot_of(key), [](const Response&) {}});
}

}  // namespace latchkey::detail::redis
