#pragma once

#include <algorithm>
#include <cstdint>

#include "redis/commands/claim.hpp"
#include "redis/wire/reply.hpp"

// What the lock scripts' replies mean. These take any reply at all.
namespace latchkey::detail::redis {

/// The reply of an acquire script. Notes the claim's ticket.
Result<Answer> answer_in(Reply reply, RedisClaim& claim, Attempt attempt);

/// Further fields of that reply: whether the waiter was still in the queue, and whether the test of
/// PUBLISH failed.
inline bool was_queued(Reply reply) {
  return reply[3].integer() == 1;
}
inline bool publish_failed(Reply reply) {
  return reply[4].integer() == 1;
}

/// The waiter had been offered the lock, but the key is no longer its own.
inline bool missed_an_offer(Reply reply) {
  return reply[6].integer() == 1;
}
/// For a waiter that polls: how many are ahead of it in the queue, up to 50.
inline std::uint8_t waiters_ahead(Reply reply) {
  return static_cast<std::uint8_t>(std::clamp<std::int64_t>(reply[5].integer().value_or(0), 0, 50));
}

/// For scripts that answer 1 or 0.
Result<bool> yes_or_no(Reply reply);

}  // namespace latchkey::detail::redis
