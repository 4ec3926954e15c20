#include <algorithm>

#include <latchkey/break_lock.hpp>
#include <latchkey/inspect.hpp>
#include <latchkey/run_once.hpp>

#include "admin/admin.hpp"
#include "cli/actions.hpp"
#include "cli/base.hpp"
#include "cli/duration.hpp"
#include "cli/lock_report.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {
namespace {

/// The holder with that token, or the placeholder that stands in for it.
LockInfo::Holder find_holder(const LockInfo& info, const std::string& typed) {
  const std::string broken = admin::placeholder_for(typed).owner;
  // Another library's token may hold bytes that status shows escaped.
  const auto found = std::find_if(info.holders.begin(), info.holders.end(), [&](const auto& each) {
    return each.token == typed || each.owner == broken ||
           typed == printable(each.token, each.token.size());
  });
  return found != info.holders.end() ? *found : LockInfo::Holder{typed};
}

void break_holder(const Client& client, const std::string& name, const BreakArguments& arguments) {
  const LockInfo info = inspect(client, name);
  if (holds_data(info) && !arguments.force) {
    throw Failure{exit_code::refused,
                  summary(name, info) + (info.holders.empty() ? "" : "; --force deletes it")};
  }
  const LockInfo::Holder holder = find_holder(info, *arguments.token);
  // Data has no holder to wait for, and nor has what never expires.
  const bool keep_out =
      arguments.keep_out && !holds_data(info) && (info.looks_like_lock || info.remaining);
  if (!latchkey::break_lock(client, name, holder.token,
                            {.keep_out = keep_out, .force = !info.looks_like_lock})) {
    throw Failure{exit_code::no,
                  "no holder has that token: " + summary(name, inspect(client, name))};
  }

  const std::string quoted = quote(name);
  if (!holder.token.starts_with(admin::placeholder_mark)) {
    print("broke the hold of " + holder_name(holder) + " on " + quoted + '\n');
  } else {
    print(keep_out ? "that hold on " + quoted + " is broken already\n"
                   : "freed " + quoted + " of a broken hold\n");
  }
  if (!info.looks_like_lock) say(quoted + " didn't look like a lock, but had that token");
  if (keep_out) {
    say("others stay out until the old holder lets go, or its lease ends" +
        (holder.remaining ? " in " + format_duration(*holder.remaining) : "") +
        "; if it is dead, repeat this with --no-keep-out");
  } else if (info.looks_like_lock) {
    say("if the old holder is alive, it may work beside the next one until it has stopped");
  }
}

/// False if there is none.
bool break_period(const Client& client, const std::string& name) {
  const auto period = last_run(client, name);
  if (!period || !reset_period(client, name)) {
    say(quote(name) + " has no period to reset; if its job has a prefix, give that too");
    return false;
  }
  print("reset the period of " + quote(name) +
        (period->owner.empty() ? ""
                               : ", which " + holder_name({.owner = period->owner}) + " had used") +
        '\n');
  return true;
}

}  // namespace

int break_lock(const Arguments& arguments) {
  const BreakArguments& wanted = arguments.breaking;
  const Client client = open_store(arguments.store).client;
  if (wanted.token) break_holder(client, arguments.name, wanted);
  const bool reset = wanted.period && break_period(client, arguments.name);
  return wanted.token || reset ? 0 : exit_code::no;
}

}  // namespace latchkey::cli
