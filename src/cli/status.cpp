#include <algorithm>

#include <latchkey/inspect.hpp>

#include "cli/actions.hpp"
#include "cli/base.hpp"
#include "cli/duration.hpp"
#include "cli/json.hpp"
#include "cli/lock_report.hpp"
#include "cli/period.hpp"
#include "cli/secrets.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {
namespace {

using Period = std::optional<UsedPeriod>;

Period period_of(const Client& client, const std::string& name) {
  try {
    return find_period(client, name);
  } catch (const Error& error) {
    // A user without the side keys has no periods either, and `LockInfo::unknown` says so. Nor
    // has a store without them.
    if (error.code() != Errc::denied && error.code() != Errc::unsupported) throw;
  }
  return std::nullopt;
}

/// A run that is under way has the lock, under the same owner.
bool has_failed(const UsedPeriod& period, const LockInfo& info) {
  const auto is_run = [&](const LockInfo::Holder& holder) {
    return period.run.owner.empty() || holder.owner == period.run.owner;
  };
  return period.unfinished && std::none_of(info.holders.begin(), info.holders.end(), is_run);
}

std::string status_as_json(const std::string& name, const LockInfo& info, const Period& period) {
  nlohmann::ordered_json object = lock_as_json(without_password(name), info);
  object["period"] = nullptr;
  if (period) {
    object["period"] = {{"owner", without_password(period->run.owner)},
                        {"remaining_ms", millis_as_json(period->run.remaining)},
                        {"failed", has_failed(*period, info)}};
  }
  return json_line(object);
}

std::string status_as_text(const std::string& name, const LockInfo& info, const Period& period) {
  const auto whole = [](const std::string& text) { return printable(text, text.size()); };
  std::string text = summary(name, info) + '\n';
  const auto add_line = [&](const std::string& line, const std::string& owner = {}) {
    text += "  " + line + (owner.empty() ? "" : "  owner " + whole(without_password(owner))) + '\n';
  };
  const auto add_rest = [&](std::size_t shown, std::size_t count, const char* what) {
    if (shown > 0 && count > shown) add_line("and " + std::to_string(count - shown) + what);
  };

  if (info.looks_like_lock) {
    for (const LockInfo::Holder& holder : info.holders) {
      add_line("token " + whole(holder.token) + "  " + expiry(holder.remaining), holder.owner);
    }
    add_rest(info.holders.size(), info.holder_count, " more holders");
  } else if (!holds_data(info)) {
    add_line("if it is another library's lock, --json shows its token");
  }
  for (const LockInfo::Waiter& waiter : info.first_waiters) {
    add_line("waiter " + whole(waiter.token) + "  " + kind_name(waiter.kind) +
                 (waiter.waited ? "  waiting for " + format_duration(*waiter.waited) : ""),
             waiter.owner);
  }
  add_rest(info.first_waiters.size(), info.waiters, " more waiters");
  if (period) {
    add_line(std::string{"period has had its run, "} +
                 (has_failed(*period, info) ? "which failed, and " : "and ") +
                 expiry(period->run.remaining),
             period->run.owner);
  }
  if (!info.unknown.empty()) add_line("unknown: " + info.unknown);
  return text;
}

}  // namespace

int status(const Arguments& arguments) {
  const Client client = open_store(arguments.store).client;
  const LockInfo info = inspect(client, arguments.name);
  // Second, so that a run that ends meanwhile is not taken for a failed one.
  const Period period = period_of(client, arguments.name);
  print(arguments.json ? status_as_json(arguments.name, info, period)
                       : status_as_text(arguments.name, info, period));
  return 0;
}

}  // namespace latchkey::cli
