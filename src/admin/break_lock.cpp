#include <algorithm>

#include <latchkey/break_lock.hpp>
#include <latchkey/detail/admin/keys.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/store/placeholder.hpp>

#include "client/process_runtime.hpp"
#include "store/admin.hpp"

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

enum class Broken : std::uint8_t { yes, no, maybe };

Broken send_break(ClientState& client, const std::string& key, LockInfo::Kind kind,
                  const LockInfo::Holder& holder, bool keep_out) {
  if (keep_out && holder.token.starts_with(placeholder_mark)) return Broken::yes;
  const LockInfo::Holder placeholder = placeholder_for(holder.token);
  int copies = 0;
  const bool broken = client.ask<bool>(cannot_break, key, [&](Done<bool> done) {
    ++copies;
    Admin& admin = *client.store().admin;
    keep_out ? admin.replace_holder(key, kind, holder, placeholder, std::move(done))
             : admin.break_lock(key, kind, holder, std::move(done));
  });
  if (broken) return Broken::yes;
  // A second copy of a release finds nothing to do. One of `replace_holder` says yes again.
  return copies > 1 && !keep_out ? Broken::maybe : Broken::no;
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
  const Broken outcome = send_break(client, key, info.kind, *holder, options.keep_out);
  if (outcome == Broken::yes) return true;

  const LockInfo after = inspect_key(client, key, cannot_break);
  const auto same = [&](const LockInfo::Holder& each) { return each.token == token; };
  if (std::none_of(after.holders.begin(), after.holders.end(), same)) {
    return outcome == Broken::maybe;
  }
  const bool downgraded =
      info.kind == LockInfo::Kind::exclusive && after.kind == LockInfo::Kind::shared;
  if (downgraded) return break_as_seen(client, key, after, token, options);
  throw refusal(
      "the store kept it; if the name begins with its holders' prefix, give that as the prefix "
      "instead");
}

bool break_key(ClientState& client, const std::string& key, std::string_view token,
               BreakOptions options) {
  constexpr std::size_t few_holders = 32;
  ProcessRuntime& runtime = client.runtime();
  SeenGroups& seen_groups = client.store().admin->seen_groups();
  std::optional<SeenGroups::Seen> seen;
  runtime.loop().run([&] { seen = seen_groups.take(key, token); });
  if (seen) {
    const Broken outcome = send_break(client, key, seen->kind, seen->holder, options.keep_out);
    if (outcome != Broken::no || seen->breakable) return outcome != Broken::no;
  }

  LockInfo info = inspect_key(client, key, cannot_break);
  if (!break_as_seen(client, key, info, token, options)) return false;
  if (info.looks_like_lock && info.holders.size() > few_holders) {
    std::erase_if(info.holders, [token](const auto& each) { return each.token == token; });
    std::sort(info.holders.begin(), info.holders.end(),
              [](const auto& a, const auto& b) { return a.token < b.token; });
    const bool sent = !options.keep_out || !token.starts_with(placeholder_mark);
    runtime.loop().run([&] { seen_groups.remember(key, std::move(info), sent); });
  }
  return true;
}

}  // namespace

void remove_holder(ClientState& client, const HeldKey& held) {
  send_break(client, held.key, LockInfo::Kind::exclusive, held.holder, false);
}

}  // namespace detail

bool break_lock(const Client& client, StringView name, StringView token, BreakOptions options) {
  detail::ClientState& state = *detail::Access::state(client);
  const std::string key = detail::key_for(state.backend(), state.options(), std::string{name});
  return detail::break_key(state, key, token, options);
}

}  // namespace latchkey
