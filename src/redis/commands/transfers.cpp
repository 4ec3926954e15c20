// RedisBackend: the requests that change a lock's holder or kind without freeing its key.

#include <vector>
#include "redis/commands/scripts.hpp"

#include "redis/commands/answers.hpp"
#include "redis/commands/backend.hpp"

namespace latchkey::detail::redis {

void RedisBackend::replace_value(const std::string& key, bool grouped, std::string_view old_value,
                                 std::string_view new_value, Done<bool> done) {
  const std::string holders = side_key("holders", key);
  std::vector<std::string_view> keys{key};
  if (grouped) keys.emplace_back(holders);
  const std::vector<std::string_view> arguments{old_value, new_value};
  router_.send({{scripts::replace_holder, keys, arguments},
                slot_of(key),
                decoded(std::move(done), yes_or_no)});
}

void RedisBackend::adopt(const ClaimPtr& claim, Done<Answer> done) {
  delete_age(claim->key, side_key("age", claim->key), *claim->mode.predecessor);
  const Slot slot = slot_of(claim->key);
  const std::string counter = redis::side_key(options_.prefix, slot, "fence");
  std::vector<std::string_view> keys{claim->key};
  if (claim->mode.fencing) keys.emplace_back(counter);
  const std::string ttl = std::to_string(claim->mode.ttl.count());
  const std::vector<std::string_view> arguments{redis_claim(*claim).value(), ttl,
                                                *claim->mode.predecessor};
  const auto on_reply = [this, claim, done = std::move(done)](const Response& response) {
    on_transfer(claim, response, done);
  };
  router_.send({.command = {scripts::adopt, keys, arguments},
                .slot = slot,
                .done = on_reply,
                .traffic = {.replicas = claim->mode.replicas},
                .takes_lock = true});
}

// The scripts that renew and release a reader also work while the key is still exclusive. So the
// claim counts as a reader from the moment that a downgrade may run.
void RedisBackend::downgrade(const ClaimPtr& claim, Done<Answer> done) {
  RedisClaim& mine = redis_claim(*claim);
  if (mine.mode.sharing == Sharing::exclusive || mine.downgrades > 0) ++mine.downgrades;
  mine.mode.sharing = Sharing::shared;

  const Slot slot = slot_of(mine.key);
  const std::string holders = side_key("holders", mine.key);
  const std::string queue = side_key("queue", mine.key);
  const std::string counter = redis::side_key(options_.prefix, slot, "fence");
  std::vector<std::string_view> keys{mine.key, holders, queue};
  if (mine.mode.fencing) keys.emplace_back(counter);
  const std::string ttl = std::to_string(mine.mode.ttl.count());
  const std::vector<std::string_view> arguments{mine.value(), ttl};
  const auto on_reply = [this, claim, done = std::move(done)](const Response& response) {
    int& downgrades = redis_claim(*claim).downgrades;
    const bool did_nothing = response.error && !response.error->fault.may_have_run;
    if (did_nothing && downgrades > 0) {
      --downgrades;
      if (downgrades == 0) claim->mode.sharing = Sharing::exclusive;
    }
    on_transfer(claim, response, done);
  };
  router_.send({.command = {scripts::downgrade, keys, arguments},
                .slot = slot,
                .done = on_reply,
                .traffic = {.replicas = mine.mode.replicas}});
}

void RedisBackend::on_transfer(const ClaimPtr& claim, const Response& response,
                               const Done<Answer>& done) {
  if (response.error) return done(response.error->fault);
  Result<Answer> result = answer_in(response.reply, redis_claim(*claim), {});
  const Answer* answer = std::get_if<Answer>(&result);
  if (answer != nullptr && answer->granted) return on_granted(claim, response, *answer, done);
  // The lease is being checked there, and will be reclaimed or lost.
  if (answer != nullptr && response.from_successor_of(redis_claim(*claim).granted_by)) {
    return done(outage("the server has restarted or been replaced, and lacks the lock"));
  }
  done(std::move(result));
}

}  // namespace latchkey::detail::redis
