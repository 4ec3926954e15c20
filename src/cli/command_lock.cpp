#include "cli/command_lock.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include <latchkey/inspect.hpp>

#include "admin/admin.hpp"
#include "cli/base.hpp"
#include "cli/duration.hpp"
#include "cli/lock_report.hpp"
#include "cli/signals.hpp"

namespace latchkey::cli {
namespace {

using namespace std::chrono_literals;

std::string host_and_pid() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), host.size() - 1);
  return std::string{host.data()} + ':' + std::to_string(::getpid());
}

bool is_outage(const Error& error) {
  return error.code() == Errc::unavailable || error.code() == Errc::not_replicated;
}

}  // namespace

void fail_spent_handoff(const std::string& name) {
  throw Failure{exit_code::lost, "this handoff no longer holds " + quote(name) +
                                     ": the lock expired or was broken, or the handoff was used "
                                     "before or is for another server or database"};
}

CommandLock::CommandLock(const Store& store, const Arguments& arguments, LockOptions options)
    : store_{store},
      name_{arguments.name},
      handoff_{arguments.handoff},
      arguments_{arguments.lock},
      options_{std::move(options)} {
  options_.fencing =
      !arguments_.no_fence && !arguments_.permits && store_.kind != Store::Kind::redlock;
  options_.owner = host_and_pid() + (options_.owner.empty() ? "" : " ") + options_.owner;
}

bool CommandLock::talkative() const {
  return arguments_.verbose || ::isatty(STDERR_FILENO) == 1;
}

Lock CommandLock::acquire(const std::stop_token& stop) {
  start_ = Clock::now();
  Lock lock = outlast_outage(stop);
  const bool granted = !lock.token().empty();
  if (granted && fence_denied_) {
    say("LATCHKEY_FENCE is not set, because this user may not make fences; if it is limited to "
        "some keys, give their --prefix");
  }
  if (arguments_.verbose && (granted || arguments_.wait != 0ms)) {
    say((granted ? "got " : "gave up on ") + quote(name_) + " after " + format_time_since(start_));
  }
  return lock;
}

Duration CommandLock::time_left() const {
  if (!arguments_.wait) return forever;
  return clamped(start_ + clamped(*arguments_.wait) - Clock::now());
}

// The library waits through an outage only once the server has said that the lock is busy.
Lock CommandLock::outlast_outage(const std::stop_token& stop) {
  Backoff backoff;
  for (bool first = true; !stop.stop_requested(); first = false) {
    try {
      return announce_and_wait(stop);
    } catch (const Error& error) {
      if (!is_outage(error) || !arguments_.wait || time_left() == 0ms) throw;
      if (first) say(message_of(error) + "; waiting");
    }
    sleep_for(std::min(time_left(), backoff.next(1s)), stop);
  }
  return {};
}

Lock CommandLock::announce_and_wait(const std::stop_token& stop) {
  if (talkative() || enclosing_.any()) {
    Lock lock = attempt(0ms, stop);
    if (!lock.token().empty() || stop.stop_requested()) return lock;
    const bool waits = time_left() > 0ms;
    if (waits && enclosing_.any()) refuse_to_wait_for_itself();
    if (talkative()) say(who_holds_it() + (waits ? "; waiting" : ""));
    if (!waits) return lock;
  }
  return attempt(time_left(), stop);
}

void CommandLock::refuse_to_wait_for_itself() const {
  const LockInfo info = inspect(store_.client, name_);
  const bool both_permits = arguments_.permits && info.kind == LockInfo::Kind::permits;
  if (std::cmp_less(enclosing_.holds_of(info), both_permits ? *arguments_.permits : 1)) return;
  throw Failure{
      exit_code::usage,
      quote(name_) +
          " is held by a latchkey run that this command is inside of, so the wait can't succeed; "
          "locks are not reentrant. To wait all the same, unset " +
          EnclosingRuns::variable};
}

Lock CommandLock::attempt(Duration wait, const std::stop_token& stop) {
  while (true) {
    try {
      return ask(std::min(wait, time_left()), stop);
    } catch (const Error& error) {
      if (!adapt_to(error)) throw;
    }
  }
}

/// The fence and the margin are the program's own wishes, so they yield to what the store allows.
/// False if the error is about neither.
bool CommandLock::adapt_to(const Error& error) {
  // A margin must fit the session, whose length only the server knows.
  if (error.code() == Errc::unsupported && store_.kind == Store::Kind::zookeeper) {
    options_.margin /= 3;
    return options_.margin >= 20ms;
  }
  if (error.code() != Errc::denied || !options_.fencing ||
      !admin::fence_key_is_denied(store_.client, name_)) {
    return false;
  }
  options_.fencing = false;
  fence_denied_ = true;
  return true;
}

Lock CommandLock::ask(Duration wait, const std::stop_token& stop) const {
  if (handoff_) {
    Lock lock = Lock::adopt(store_.client, *handoff_, options_);
    if (lock.empty()) fail_spent_handoff(name_);
    return lock;
  }
  const Resource resource = arguments_.shared    ? Resource::shared(name_)
                            : arguments_.permits ? Resource::permit(name_, *arguments_.permits)
                                                 : Resource{name_};
  return Lock::try_acquire_for(store_.client, resource, wait, options_, stop);
}

std::string CommandLock::who_holds_it() const {
  try {
    return summary(name_, inspect(store_.client, name_));
  } catch (const Error&) {
    return quote(name_) + " is busy";  // The wait retries, and reports a lasting error.
  }
}

}  // namespace latchkey::cli
