#include "cli/lock_report.hpp"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "cli/base.hpp"
#include "cli/duration.hpp"
#include "cli/report.hpp"
#include "cli/secrets.hpp"

namespace latchkey::cli {
namespace {

std::string state_of(const LockInfo& info) {
  if (!info.looks_like_lock) {
    return (holds_data(info) ? "doesn't look like a lock: it holds other data, which "
                             : "doesn't look like a lock, and ") +
           expiry(info.remaining);
  }
  const std::string who = info.holders.empty() ? "" : " by " + holder_names(info);
  if (info.kind == LockInfo::Kind::free) return "is free";
  if (info.kind == LockInfo::Kind::exclusive) return "is held" + who;
  if (info.kind == LockInfo::Kind::shared) return "is held for reading" + who;
  const bool known = info.unknown.empty() || !info.holders.empty();
  return "has " + (known ? std::to_string(info.holder_count) : "an unknown number") + " of " +
         std::to_string(info.permits) + " permits held" + who;
}

}  // namespace

bool holds_data(const LockInfo& info) {
  if (info.looks_like_lock) return false;
  if (info.kind != LockInfo::Kind::exclusive || info.holders.empty()) return true;
  const LockInfo::Holder& holder = info.holders.front();
  const bool word = std::all_of(holder.token.begin(), holder.token.end(), [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view{"+/=_-:.@"}.find(c) != std::string_view::npos;
  });
  if (!word || holder.token.size() > 128) return true;
  return holder.token.size() < 16 && !(info.remaining && holder.owner.empty());
}

const char* kind_name(LockInfo::Kind kind) {
  switch (kind) {
    case LockInfo::Kind::free:
      return "free";
    case LockInfo::Kind::exclusive:
      return "exclusive";
    case LockInfo::Kind::shared:
      return "shared";
    case LockInfo::Kind::permits:
      return "permits";
    case LockInfo::Kind::foreign:
      break;
  }
  return "foreign";
}

std::string holder_name(const LockInfo::Holder& holder) {
  return printable(without_password(holder.owner.empty() ? holder.token : holder.owner));
}

std::string holder_names(const LockInfo& info) {
  if (info.holders.empty()) return {};
  return holder_name(info.holders.front()) +
         (info.holder_count > 1 ? " and " + std::to_string(info.holder_count - 1) + " more" : "");
}

std::string expiry(std::optional<std::chrono::milliseconds> remaining) {
  return remaining ? "expires in " + format_duration(*remaining) : "never expires";
}

std::string summary(const std::string& name, const LockInfo& info) {
  return quote(name) + ' ' + state_of(info) +
         (info.held ? " for " + format_duration(*info.held) : "") +
         (info.waiters > 0 ? ", with " + std::to_string(info.waiters) + " waiting" : "");
}

nlohmann::ordered_json millis_as_json(std::optional<std::chrono::milliseconds> time) {
  return time ? nlohmann::ordered_json(time->count()) : nlohmann::ordered_json();
}

nlohmann::ordered_json lock_as_json(const std::string& name, const LockInfo& info) {
  using Json = nlohmann::ordered_json;
  const bool data = holds_data(info);
  Json holders = Json::array();
  for (const LockInfo::Holder& holder : info.holders) {
    if (data) break;
    holders.push_back({{"token", holder.token},
                       {"owner", without_password(holder.owner)},
                       {"remaining_ms", millis_as_json(holder.remaining)}});
  }
  Json waiters = Json::array();
  for (const LockInfo::Waiter& waiter : info.first_waiters) {
    waiters.push_back({{"token", waiter.token},
                       {"owner", without_password(waiter.owner)},
                       {"kind", kind_name(waiter.kind)},
                       {"waited_ms", millis_as_json(waiter.waited)}});
  }
  return {{"name", name},
          {"kind", kind_name(data ? LockInfo::Kind::foreign : info.kind)},
          {"remaining_ms", millis_as_json(info.remaining)},
          {"permits", info.kind == LockInfo::Kind::permits ? Json(info.permits) : Json()},
          {"waiters", info.waiters},
          {"holders", std::move(holders)},
          {"holder_count", data ? 0 : info.holder_count},
          {"held_ms", millis_as_json(info.held)},
          {"first_waiters", std::move(waiters)},
          {"looks_like_lock", info.looks_like_lock},
          {"unknown", info.unknown.empty() ? Json() : Json(info.unknown)}};
}

}  // namespace latchkey::cli
