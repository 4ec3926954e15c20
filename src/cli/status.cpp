#include <nlohmann/json.hpp>

#include <latchkey/inspect.hpp>

#include "cli/actions.hpp"
#include "cli/duration.hpp"
#include "cli/secrets.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {
namespace {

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

std::string as_json(const std::string& name, const LockInfo& info) {
  using Json = nlohmann::ordered_json;
  const auto millis = [](std::optional<std::chrono::milliseconds> time) {
    return time ? Json(time->count()) : Json();
  };
  Json holders = Json::array();
  for (const LockInfo::Holder& holder : info.holders) {
    holders.push_back({{"token", holder.token},
                       {"owner", holder.owner},
                       {"remaining_ms", millis(holder.remaining)}});
  }
  const Json object{{"name", without_password(name)},
                    {"kind", kind_name(info.kind)},
                    {"remaining_ms", millis(info.remaining)},
                    {"permits", info.kind == LockInfo::Kind::permits ? Json(info.permits) : Json()},
                    {"waiters", info.waiters},
                    {"holders", std::move(holders)}};
  // ASCII only, so that it is safe on a terminal too.
  return object.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

std::string as_text(const std::string& name, const LockInfo& info) {
  const auto whole = [](const std::string& text) { return detail::printable(text, text.size()); };
  std::string text = summary(name, info) + '\n';
  for (const LockInfo::Holder& holder : info.holders) {
    text += "  token " + whole(holder.token) + "  ";
    text += holder.remaining ? "expires in " + format_duration(*holder.remaining) : "never expires";
    if (!holder.owner.empty()) text += "  owner " + whole(holder.owner);
    text += '\n';
  }
  return text;
}

std::string state_of(const LockInfo& info) {
  const std::size_t count = info.holders.size();
  std::string who;
  if (count > 0) {
    const LockInfo::Holder& first = info.holders.front();
    who = " by " + detail::printable(first.owner.empty() ? first.token : first.owner);
  }
  if (count > 1) who += " and " + std::to_string(count - 1) + " more";

  switch (info.kind) {
    case LockInfo::Kind::free:
      return "is free";
    case LockInfo::Kind::exclusive:
      return "is held" + who;
    case LockInfo::Kind::shared:
      return "is held for reading" + who;
    case LockInfo::Kind::permits:
      return "has " + std::to_string(count) + " of " + std::to_string(info.permits) +
             " permits held" + who;
    case LockInfo::Kind::foreign:
      break;
  }
  return "holds other data than a lock, which " +
         (info.remaining ? "expires in " + format_duration(*info.remaining) : "never expires");
}

}  // namespace

std::string summary(const std::string& name, const LockInfo& info) {
  return detail::quote(without_password(name)) + ' ' + state_of(info) +
         (info.waiters > 0 ? ", with " + std::to_string(info.waiters) + " waiting" : "");
}

int status(const Arguments& arguments) {
  const LockInfo info = inspect(open_store(arguments.store).client, arguments.name);
  print(arguments.json ? as_json(arguments.name, info) : as_text(arguments.name, info));
  return 0;
}

}  // namespace latchkey::cli
