// RedisBackend: the request that shows whether locks would work.

#include <array>

#include <latchkey/detail/base/gather.hpp>

#include "redis/commands/backend.hpp"
#include "redis/commands/scripts.hpp"

namespace latchkey::detail::redis {
namespace {

Result<bool> read_pong(const Response& response) {
  if (response.error) return response.error->fault;
  return response.reply.text() == "PONG" ? Result<bool>{true} : unexpected_reply();
}

/// Fails only if scripts are forbidden as such. Other errors, such as a denied key, don't say so.
Result<bool> read_script(const Response& response) {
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

// PING, and a script by its hash and by its text, in one round trip. Without scripts a lock would
// be granted, and could never be released.
void RedisBackend::ping(Done<bool> done) {
  struct Test {
    Command command;
    Result<bool> (*read)(const Response&);
  };
  const std::string key = redis::side_key(options_.prefix, 0, "ping");
  const Command by_hash{scripts::ping, {key}, {}};
  Command by_text = by_hash;
  by_text.inline_script();
  const std::array tests{Test{{"PING"}, read_pong}, Test{by_hash, read_script},
                         Test{by_text, read_script}};

  const auto send = [&](std::size_t index, Done<bool> one) {
    router_.send({tests[index].command, slot_of(key),
                  [read = tests[index].read, one = std::move(one)](const Response& response) {
                    one(read(response));
                  }});
  };
  gather<bool>(tests.size(), send,
               [done = std::move(done)](const Results<bool>& results) { done(all_true(results)); });
}

}  // namespace latchkey::detail::redis
