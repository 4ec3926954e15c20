#include <latchkey/inspect.hpp>
#include <latchkey/run_once.hpp>

#include "cli/actions.hpp"
#include "cli/base.hpp"
#include "cli/duration.hpp"
#include "cli/json.hpp"
#include "cli/lock_report.hpp"
#include "cli/secrets.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {
namespace {

using Period = std::optional<LastRun>;

/// Empty if a run is due.
Period period_of(const Client& client, const std::string& name) {
  try {
    const Period last = last_run(client, name);
    if (last && last->due_in.count() > 0) return last;
  } catch (const Error& error) {
    // A user without the side keys has no periods either, and `LockInfo::unknown` says so. Nor
    // has a store without them.
    if (error.code() != Errc::denied && error.code() != Errc::unsupported) throw;
  }
  return std::nullopt;
}

std::string status_as_json(const std::string& name, const LockInfo& info, const Period& period) {
  nlohmann::ordered_json object = lock_as_json(without_password(name), info);
  object["period"] = nullptr;
  if (period) {
    object["period"] = {{"owner", without_password(period->owner)},
                        {"remaining_ms", millis_as_json(period->due_in)},
                        {"failed", period->result == RunOnceResult::failed}};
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
                 (period->result == RunOnceResult::failed ? "which failed, and " : "and ") +
                 expiry(period->due_in),
             period->owner);
  }
  if (!info.unknown.empty()) add_line("unknown: " + info.unknown);
  return text;
}

}  // namespace

int status(const Arguments& arguments) {
  const Client client = open_store(arguments.store).client;
  const LockInfo info = inspect(client, arguments.name);
  const Period period = period_of(client, arguments.name);
  print(arguments.json ? status_as_json(arguments.name, info, period)
                       : status_as_text(arguments.name, info, period));
  return 0;
}

}  // namespace latchkey::cli
