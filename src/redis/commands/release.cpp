// RedisBackend: the request that releases a lock.

#include <array>

#include "redis/commands/answers.hpp"
#include "redis/commands/backend.hpp"
#include "redis/commands/scripts.hpp"

namespace latchkey::detail::redis {

Command load_release_script() {
  return {"SCRIPT", "LOAD", scripts::release.source};
}

void RedisBackend::release(const ClaimPtr& claim, Done<bool> done) {
  if (claim->mode.custom) claim->mode.custom->before_release(*claim);
  redis_claim(*claim).released = true;
  if (std::exchange(redis_claim(*claim).may_have_age, false)) {
    delete_age(claim->key, side_key("age", claim->key), claim->token);
  }
  release_by_script(claim, !side_keys_.stands(loop_), std::move(done));
}

void RedisBackend::release_by_script(const ClaimPtr& claim, bool with_queue, Done<bool> done) {
  const RedisClaim& mine = redis_claim(*claim);
  const bool leave_queue = with_queue && mine.needs_cleanup;
  const std::string entry = leave_queue ? queue_entry(mine) : "";
  // The next local waiter's claim follows down the same connection, so a hand-over to it takes one
  // round trip. It is told that it is busy if another process is ahead.
  const bool frees_a_place = with_queue && !leave_queue && mine.mode.sharing != Sharing::shared;
  const bool local_waiter =
      frees_a_place && options_.queue && listener_.wake_first_waiter(mine.key);
  const std::array<std::string_view, 3> arguments{mine.value(), entry, router_.client_id()};
  const std::size_t count = local_waiter || leave_queue ? 3 : 1;
  // A batch skips a lock that has a queue, and one that was waited for probably does.
  const bool simple = with_queue && count == 1 && !mine.grouped() && mine.ticket == 0;
  const bool fences_the_next = with_queue && !simple && !mine.grouped() && mine.mode.fencing;
  auto on_reply = [this, claim = claim, with_queue,
                   done = std::move(done)](const Response& response) {
    if (with_queue && response.side_key_refused()) {
      return release_by_script(claim, false, noting_refusal(*response.error, done));
    }
    if (response.error) return done(response.error->fault);
    const RedisClaim& released = redis_claim(*claim);
    if (response.reply.integer() == 0 && response.from_successor_of(released.granted_by)) {
      return release_forgotten(released, done);
    }
    done(yes_or_no(response.reply));
  };
  router_.send(
      {.command = {mine.grouped() ? scripts::group_release : scripts::release,
                   keys_.of(mine, with_queue, fences_the_next), std::span{arguments}.first(count)},
       .slot = mine.slot,
       .done = std::move(on_reply),
       .batch = {simple ? &scripts::batch_release : nullptr}});
}

}  // namespace latchkey::detail::redis
