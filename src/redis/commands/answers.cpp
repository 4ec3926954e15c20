#include "redis/commands/answers.hpp"

#include <algorithm>
#include <string>

namespace latchkey::detail::redis {
namespace {

enum AcquireStatus : std::int64_t { busy = 0, granted = 1, other_type = 2, undecided = 3 };

}  // namespace

Result<Answer> answer_in(Reply reply, RedisClaim& claim, Attempt attempt) {
  // A batch makes first attempts with SET NX.
  if (reply.is_nil() && !attempt.contended) return Answer{.probe_after = {}};
  const auto status = reply.integer() ? granted : reply[0].integer();
  const auto number = reply.integer() ? reply.integer() : reply[1].integer();
  if (!status || !number || *status < busy || *status > undecided) return unexpected_reply();
  if (status == granted && claim.mode.fencing && *number <= 0) return unexpected_reply();
  if (const std::int64_t ticket = reply[2].integer().value_or(0); ticket > 0) claim.ticket = ticket;

  if (status == other_type && attempt.wait) {
    return Fault{Errc::refused,
                 "the key holds another type of data and has no TTL, so the wait "
                 "would never end; use another name, or delete the key"};
  }
  Answer answer{.granted = status == granted, .undecided = status == undecided};
  if (answer.granted) {
    answer.fence = *number;
  } else if (*number >= 0 && *number < probe_interval.count()) {
    answer.probe_after = std::max(Millis{*number + 1}, Millis{10});  // Just after it expires.
  }
  return answer;
}

Result<bool> yes_or_no(Reply reply) {
  const auto number = reply.integer();
  if (!number || *number < 0 || *number > 1) return unexpected_reply();
  return number == 1;
}

}  // namespace latchkey::detail::redis
