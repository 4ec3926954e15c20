#include "redis/admin/inspect_reply.hpp"

#include <limits>

#include "net/url.hpp"
#include "redis/admin/lock_value.hpp"

namespace latchkey::detail::redis {
namespace {

std::optional<Millis> millis_in(Reply reply) {
  const std::int64_t count = reply.integer().value_or(-1);
  return count < 0 ? std::nullopt : std::optional{Millis{count}};
}

std::size_t count_in(Reply reply) {
  return static_cast<std::size_t>(std::max<std::int64_t>(reply.integer().value_or(0), 0));
}

/// Removes a word and its space from the front.
std::string_view take_word(std::string_view& rest) {
  const std::string_view word = rest.substr(0, rest.find(' '));
  rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  return word;
}

LockInfo::Kind kind_named(std::string_view word) {
  if (word == "exclusive") return LockInfo::Kind::exclusive;
  if (word == "shared") return LockInfo::Kind::shared;
  return word.starts_with("permits:") ? LockInfo::Kind::permits : LockInfo::Kind::foreign;
}

// An entry is "<version> <kind> <client> <claim ms> <value>".
std::vector<LockInfo::Waiter> waiters_in(Reply entries) {
  std::vector<LockInfo::Waiter> waiters;
  for (std::size_t index = 0; index + 1 < entries.size(); index += 2) {
    std::string_view rest = entries[index].text().value_or("");
    take_word(rest);
    const LockInfo::Kind kind = kind_named(take_word(rest));
    take_word(rest);
    take_word(rest);
    LockInfo::Holder who = holder_in(rest);
    waiters.push_back(
        {std::move(who.token), std::move(who.owner), kind, millis_in(entries[index + 1])});
  }
  return waiters;
}

void add_group(LockInfo& info, std::string_view kind, Reply count, Reply holders) {
  info.kind = kind == "exclusive" ? LockInfo::Kind::foreign : kind_named(kind);
  if (info.kind == LockInfo::Kind::foreign) return;
  info.looks_like_lock = info.remaining.has_value();
  if (info.kind == LockInfo::Kind::permits) {
    const std::int64_t permits = parse_number(kind.substr(kind.find(':') + 1)).value_or(0);
    info.permits =
        static_cast<int>(std::min<std::int64_t>(permits, std::numeric_limits<int>::max()));
  }
  if (!count.integer()) {
    info.unknown =
        "its holders are not recorded under this prefix; if the name begins with theirs, give that "
        "as the prefix instead";
  }
  info.holder_count = count_in(count);
  for (std::size_t index = 0; index + 1 < holders.size(); index += 2) {
    info.holders.push_back(holder_in(holders[index].text().value_or("")));
    info.holders.back().remaining = millis_in(holders[index + 1]);
  }
}

}  // namespace

Result<LockInfo> inspected_in(Reply reply) {
  const auto value = reply[0].text();
  if ((!value && !reply[0].integer()) || !reply[1].integer()) return unexpected_reply();
  LockInfo info{.remaining = millis_in(reply[1]),
                .waiters = count_in(reply[3]),
                .held = millis_in(reply[2]),
                .first_waiters = waiters_in(reply[4])};
  if (reply[0].integer() == 0) return info;

  info.kind = LockInfo::Kind::foreign;
  info.looks_like_lock = false;
  if (!value) return info;
  constexpr std::string_view group = "latchkey:";
  if (const auto space = value->find(' ');
      value->starts_with(group) && space != std::string_view::npos) {
    add_group(info, value->substr(group.size(), space - group.size()), reply[5], reply[6]);
    return info;
  }
  info.kind = LockInfo::Kind::exclusive;
  info.looks_like_lock = info.remaining && (is_latchkey_value(*value) || is_foreign_token(*value));
  info.holders.push_back(holder_in(*value));
  info.holders.back().remaining = info.remaining;
  info.holder_count = 1;
  return info;
}

}  // namespace latchkey::detail::redis
