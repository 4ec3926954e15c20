#include <algorithm>

#include <latchkey/break_lock.hpp>
#include <latchkey/detail/access.hpp>

#include "runtime/process_runtime.hpp"

namespace latchkey {
namespace detail {
namespace {

constexpr std::string_view cannot_break = "cannot break";

/// Null if there is none. Throws if that can't be told.
const LockInfo::Holder* find_holder(ClientState& client, const std::string& key,
                                    const LockInfo& info, std::string_view token) {
  const auto found = std::find_if(info.holders.begin(), info.holders.end(),
                                  [&](const auto& holder) { return holder.token == token; });
  if (found != info.holders.end()) return &*found;
  const bool group = info.kind == LockInfo::Kind::shared || info.kind == LockInfo::Kind::permits;
  if (group && !info.unknown.empty()) {
    throw client.error(cannot_break, key,
                       {Errc::refused, "its holders are unknown: " + info.unknown});
  }
  if (info.holder_count <= info.holders.size()) return nullptr;
  throw client.error(cannot_break, key,
                     {Errc::refused, "only " + std::to_string(info.holders.size()) + " of its " +
                                         std::to_string(info.holder_count) +
                                         " holders could be read, and none has that token"});
}

LockInfo look(ClientState& client, const std::string& key) {
  return client.ask<LockInfo>(cannot_break, key,
                              [&](auto done) { client.backend().inspect(key, std::move(done)); });
}

enum class Outcome : std::uint8_t { broken, not_found, maybe_broken };

Outcome send_break(ClientState& client, const std::string& key, LockInfo::Kind kind,
                   const LockInfo::Holder& holder, bool keep_out) {
  if (keep_out && holder.token.starts_with(placeholder_mark)) return Outcome::broken;
  const LockInfo::Holder placeholder = placeholder_for(holder.token);
  int copies = 0;
  const bool broken = client.ask<bool>(cannot_break, key, [&](Done<bool> done) {
    ++copies;
    Backend& backend = client.backend();
    keep_out ? backend.replace_holder(key, kind, holder, placeholder, std::move(done))
             : backend.break_lock(key, kind, holder, std::move(done));
  });
  if (broken) return Outcome::broken;
  // A second copy of a release finds nothing to do. One of `replace_holder` says yes again.
  return copies > 1 && !keep_out ? Outcome::maybe_broken : Outcome::not_found;
}

bool break_as_seen(ClientState& client, const std::string& key, const LockInfo& info,
                   std::string_view token, BreakOptions options) {
  const auto refusal = [&](std::string cause) {
    return client.error(cannot_break, key, {Errc::refused, std::move(cause)});
  };
  if (info.kind == LockInfo::Kind::foreign) {
    throw refusal("the key doesn't look like a lock: it holds other data");
  }
  if (!info.looks_like_lock && !options.force) {
    const std::string why = info.remaining ? "it has no token" : "it never expires";
    throw refusal("the key doesn't look like a lock, since " + why +
                  "; if it is one, use the option force");
  }
  const LockInfo::Holder* holder = find_holder(client, key, info, token);
  if (holder == nullptr) return false;
  // What never expires has no lease to wait for.
  if (!info.looks_like_lock && !info.remaining) options.keep_out = false;
  const Outcome outcome = send_break(client, key, info.kind, *holder, options.keep_out);
  if (outcome == Outcome::broken) return true;

  const LockInfo after = look(client, key);
  const auto same = [&](const LockInfo::Holder& each) { return each.token == token; };
  if (std::none_of(after.holders.begin(), after.holders.end(), same)) {
    return outcome == Outcome::maybe_broken;
  }
  const bool downgraded =
      info.kind == LockInfo::Kind::exclusive && after.kind == LockInfo::Kind::shared;
  if (downgraded) return break_as_seen(client, key, after, token, options);
  throw refusal(
      "the store kept it; if the name begins with its holders' prefix, give that as the prefix "
      "instead");
}

}  // namespace

LockInfo::Holder placeholder_for(std::string_view token) {
  // Another library's token may have any form. Its holder knows nothing of placeholders.
  const std::string uuid = is_uuid(token) ? std::string{token} : random_uuid();
  return {std::string{placeholder_mark} + uuid.substr(placeholder_mark.size()),
          "broken: " + printable(token)};
}

bool break_key(ClientState& client, const std::string& key, std::string_view token,
               BreakOptions options) {
  constexpr std::size_t few_holders = 32;
  ProcessRuntime& runtime = client.runtime();
  std::optional<SeenGroups::Seen> seen;
  runtime.loop().run([&] { seen = runtime.seen_groups().take(key, token); });
  if (seen) {
    const Outcome outcome = send_break(client, key, seen->kind, seen->holder, options.keep_out);
    if (outcome != Outcome::not_found || seen->breakable) return outcome != Outcome::not_found;
  }

  LockInfo info = look(client, key);
  if (!break_as_seen(client, key, info, token, options)) return false;
  if (info.looks_like_lock && info.holders.size() > few_holders) {
    std::erase_if(info.holders, [token](const auto& each) { return each.token == token; });
    std::sort(info.holders.begin(), info.holders.end(),
              [](const auto& a, const auto& b) { return a.token < b.token; });
    const bool sent = !options.keep_out || !token.starts_with(placeholder_mark);
    runtime.loop().run([&] { runtime.seen_groups().remember(key, std::move(info), sent); });
  }
  return true;
}

}  // namespace detail

bool break_lock(const Client& client, detail::StringView name, detail::StringView token,
                BreakOptions options) {
  detail::ClientState& state = *detail::Access::state(client);
  const std::string key = detail::key_for(state.backend(), state.options(), std::string{name});
  return detail::break_key(state, key, token, options);
}

}  // namespace latchkey
