// RedisBackend: the request that shows whether locks would work.

#include <array>

#include <latchkey/detail/base/gather.hpp>

#include "redis/commands/backend.hpp"
#include "redis/commands/scripts.hpp"

namespace latchkey::detail::redis {
namespace {

Result<bool> read_pong(Router& router, const Response& response) {
  if (response.error) return response.error->fault;
  if (response.reply.text() != "PONG") return unexpected_reply();
  if (const auto& dispute = router.topology().dispute()) return *dispute;
  if (auto refusal = router.safeguards().eviction_refusal(response.status())) return *refusal;
  return true;
}

Result<bool> read_write(Router& /*router*/, const Response& response) {
  if (!response.error) return true;
  const ServerError& error = *response.error;
  if (error.forbidden() && error.kind != ServerError::Kind::no_key_permission) return error.fault;
  const auto refusal = write_refusal(error);
  return refusal ? Result<bool>{*refusal} : true;
}

/// Fails only if scripts are forbidden as such. Other errors, such as a denied key, don't say so.
Result<bool> read_script(Router& /*router*/, const Response& response) {
  using Kind = ServerError::Kind;
  const auto& error = response.error;
  if (!error || (error->kind != Kind::no_command && error->kind != Kind::no_permission))
    return true;
  return Fault{
      .code = error->fault.code,
      .cause = "locks are renewed and released with EVAL and EVALSHA, but " + error->fault.cause,
      .reason = error->fault.reason};
}

}  // namespace

// PING, a write that changes nothing, and a script by its hash and by its text, in one round trip.
// Without scripts a lock would be granted, and could never be released.
void RedisBackend::ping(Done<bool> done) {
  struct Test {
    Command command;
    Result<bool> (*read)(Router&, const Response&);
  };
  const std::string key = redis::side_key(options_.prefix, 0, "ping");
  const Command by_hash{scripts::ping, {key}, {}};
  Command by_text = by_hash;
  by_text.inline_script();
  const std::array tests{Test{{"PING"}, read_pong}, Test{{"SET", key, "", "XX"}, read_write},
                         Test{by_hash, read_script}, Test{by_text, read_script}};

  const auto send = [&](std::size_t index, Done<bool> one) {
    auto on_reply = [this, read = tests[index].read, one = std::move(one)](
                        const Response& response) { one(read(router_, response)); };
    router_.send({.command = tests[index].command,
                  .slot = slot_of(key),
                  .done = std::move(on_reply),
                  .needs_fresh_status = index == 0});
  };
  gather<bool>(tests.size(), send,
               [done = std::move(done)](const Results<bool>& results) { done(all_true(results)); });
}

}  // namespace latchkey::detail::redis
