#include "redis/recipes/values.hpp"

#include <array>

#include "redis/recipes/scripts.hpp"

#include <latchkey/detail/base/limits.hpp>

#include "redis/commands/answers.hpp"

namespace latchkey::detail::redis {
namespace {

Result<Value> value_in(Reply reply) {
  if (reply.is_nil()) return Value{};
  if (const auto text = reply.text()) return Value{*text};
  return unexpected_reply();
}

/// True of every value that `may_be_lock` in parts/entry.lua accepts, and of few others.
bool resembles_lock(std::string_view value) {
  return value.starts_with("latchkey:") ||
         (value.size() >= token_size && value[8] == '-' && value.substr(13, 2) == "-4");
}

Fault entries_unsupported() {
  return {Errc::unsupported,
          "this proxy may put a cache entry and its lock on different shards, so the "
          "entry would be stored where no read finds it; connect to one Redis"};
}

}  // namespace

void RedisValues::send(Command command, std::string_view key,
                       std::function<void(const Response&)> done) {
  router_.send({std::move(command), slot_of(key), std::move(done), {Traffic::Kind::values}});
}

void RedisValues::fenced_get(const std::string& key, std::int64_t fence, Done<Value> done) {
  send({scripts::fenced_get, {key}, {std::to_string(fence)}}, key,
       decoded(std::move(done), [fence](Reply reply) -> Result<Value> {
         if (const auto stamp = reply.integer()) return stale_fence(fence, *stamp);
         return value_in(reply);
       }));
}

void RedisValues::fenced_set(const Write& write, Done<bool> done) {
  send({scripts::fenced_set,
        {write.key},
        {std::to_string(write.fence), write.value, router_.client_id(),
         std::to_string(write.sequence)}},
       write.key, decoded(std::move(done), [fence = write.fence](Reply reply) -> Result<bool> {
         const auto stamp = reply.integer();
         if (!stamp) return unexpected_reply();
         if (*stamp != 0) return stale_fence(fence, *stamp);
         return true;
       }));
}

void RedisValues::get(const std::string& key, Done<Value> done) {
  const auto report = decoded(std::move(done), [this](Reply reply) -> Result<Value> {
    if (router_.behind_strict_proxy()) return entries_unsupported();
    return value_in(reply);
  });
  send({"GET", key}, key, [this, key, report](const Response& response) {
    if (response.error || !resembles_lock(response.reply.text().value_or(""))) {
      return report(response);
    }
    send({scripts::entry_get, {key, side_key_of(key)}, {}}, key, report);
  });
}

void RedisValues::look_again(const std::string& key, const BuildMark& since, bool builder,
                             Done<Lookup> done) {
  send({scripts::entry_look,
        {key, side_key_of(key), side_keys_.key("builds", key), side_keys_.key("spare", key)},
        {since.series, std::to_string(since.builds), builder ? "builder" : random_uuid(),
         std::to_string(build_memory.count())}},
       key, decoded(std::move(done), [](Reply reply) -> Result<Lookup> {
         if (const auto value = reply.text()) return Lookup{std::string{*value}};
         const auto series = reply[0].text();
         const auto builds = reply[1].integer();
         if (!series || !builds) return unexpected_reply();
         return Lookup{.mark = {std::string{*series}, *builds}};
       }));
}

void RedisValues::set_if_held(const Claim& holder, const BuildMark& mark, const std::string& key,
                              const std::string& value, Millis ttl, Done<bool> done) {
  const std::string beside = side_key_of(key);
  const std::string spare = side_keys_.key("spare", key);
  const std::array<std::string_view, 4> keys{key, beside, holder.key, spare};
  const std::string life = std::to_string(ttl.count());
  const std::string marked = mark.series + ' ' + std::to_string(mark.builds) + ' ';
  const std::string memory = std::to_string(build_memory.count());
  const std::array<std::string_view, 5> arguments{redis_claim(holder).value(), value, life, marked,
                                                  memory};
  send({scripts::entry_set, std::span{keys}.first(mark.series.empty() ? 3 : 4), arguments}, key,
       decoded(std::move(done), yes_or_no));
}

void RedisValues::invalidate(const std::string& key, const std::string& lock_key, Done<bool> done) {
  send({scripts::entry_invalidate, {key, side_key_of(key), lock_key}, {}}, key,
       decoded(std::move(done), [this](Reply reply) -> Result<bool> {
         if (router_.behind_strict_proxy()) return entries_unsupported();
         return yes_or_no(reply);
       }));
}

}  // namespace latchkey::detail::redis
