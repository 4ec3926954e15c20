#include "etcd/breaking.hpp"

#include <optional>

#include <latchkey/detail/store/placeholder.hpp>

namespace latchkey::detail::etcd {
namespace {

/// The key and the create revision that a token stands for.
std::optional<Entry> entry_of(const std::string& name, std::string_view token) {
  const std::size_t at = token.rfind('@');
  if (at == std::string_view::npos) return std::nullopt;
  Entry entry{.key = std::string{name}.append("/").append(token.substr(0, at)),
              .value = {},
              .created = parse_number(token.substr(at + 1)).value_or(0)};
  if (entry.created == 0 || !contends_for(name, entry.key)) return std::nullopt;
  return entry;
}

// The time left is read after the mark, when no renewal can succeed any more. So however late a
// step runs, the key lasts as long as its holder believes that it has the lock.
void move_to_last_lease(Gateway& gateway, const Entry& marked, ClusterId cluster, Done<bool> done) {
  const SendOptions options{Traffic::call, cluster};
  const auto on_moved = [&gateway, marked, options](const Reply& moved, Done<bool> on_end) {
    if (moved.succeeded) return on_end(true);
    const auto then = [marked](const Reply& reply, const Done<bool>& to) {
      // If the key has gone, its holder has let go. If not, the next copy marks it again.
      if (reply.entries.empty() || reply.entries.front().created != marked.created) return to(true);
      to(outage("the key or its lease changed while it was being broken", true));
    };
    gateway.send(requests::get(marked.key), options, unless_failed<Reply>(std::move(on_end), then));
  };
  const auto on_granted = [&gateway, marked, options, on_moved](const Reply& reply, Done<bool> to) {
    if (reply.lease <= 0) return to(unexpected_reply());
    gateway.send(requests::move(marked.key, marked.modified, reply.lease), options,
                 unless_failed<Reply>(std::move(to), on_moved));
  };
  const auto on_time_left = [&gateway, options, on_granted](const Reply& reply, Done<bool> to) {
    gateway.send(requests::grant(reply.seconds + 1), options,  // etcd rounds the time left down.
                 unless_failed<Reply>(std::move(to), on_granted));
  };
  gateway.send(requests::time_to_live(marked.lease), options,
               unless_failed<Reply>(std::move(done), on_time_left));
}

}  // namespace

void remove_holder(Loop& loop, Gateway& gateway, const std::string& name, std::string_view token,
                   Done<bool> done) {
  const auto holder = entry_of(name, unmarked_token(token));
  if (!holder) return loop.defer([done = std::move(done)] { done(false); });
  const auto then = [](const Reply& reply, const Done<bool>& to) { to(reply.succeeded); };
  gateway.send(requests::remove(holder->key, holder->created), {},
               unless_failed<Reply>(std::move(done), then));
}

void mark_holder(Loop& loop, Gateway& gateway, const std::string& name, std::string_view token,
                 Done<bool> done) {
  const auto holder = entry_of(name, token);
  if (!holder) return loop.defer([done = std::move(done)] { done(false); });
  const auto then = [&gateway](const Reply& reply, Done<bool> to) {
    if (!reply.succeeded) return to(false);
    if (reply.entries.empty()) return to(unexpected_reply());
    move_to_last_lease(gateway, reply.entries.front(), reply.cluster, std::move(to));
  };
  gateway.send(requests::mark(*holder), {}, unless_failed<Reply>(std::move(done), then));
}

}  // namespace latchkey::detail::etcd
