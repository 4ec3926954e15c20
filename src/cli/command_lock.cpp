#include "cli/command_lock.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include <latchkey/detail/admin/keys.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/inspect.hpp>

#include "cli/duration.hpp"
#include "cli/lock_report.hpp"
#include "cli/signals.hpp"
#include "redis/wire/keys.hpp"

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
  throw Failure{exit_code::lost, "this handoff no longer holds " + detail::quote(name) +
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
  start_ = detail::Clock::now();
  Lock lock = outlast_outage(stop);
  const bool granted = !lock.token().empty();
  if (granted && fence_denied_) {
    say("LATCHKEY_FENCE is not set, because this user may not make fences; if it is limited to "
        "some keys, give their --prefix");
  }
  if (arguments_.verbose && (granted || arguments_.wait != 0ms)) {
    say((granted ? "got " : "gave up on ") + detail::quote(name_) + " after " +
        format_time_since(start_));
  }
  return lock;
}

detail::Duration CommandLock::time_left() const {
  if (!arguments_.wait) return detail::forever;
  return detail::clamped(start_ + detail::clamped(*arguments_.wait) - detail::Clock::now());
}

// The library waits through an outage only once the server has said that the lock is busy.
Lock CommandLock::outlast_outage(const std::stop_token& stop) {
  detail::Backoff backoff;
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
  if (talkative()) {
    Lock lock = attempt(0ms, stop);
    if (!lock.token().empty() || stop.stop_requested()) return lock;
    const bool waits = time_left() > 0ms;
    say(who_holds_it() + (waits ? "; waiting" : ""));
    if (!waits) return lock;
  }
  return attempt(time_left(), stop);
}

Lock CommandLock::attempt(detail::Duration wait, const std::stop_token& stop) {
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
  if (error.code() != Errc::denied || !options_.fencing || !fence_key_is_denied()) return false;
  options_.fencing = false;
  fence_denied_ = true;
  return true;
}

/// Asks about that key alone, because a login or a command may have been denied instead.
bool CommandLock::fence_key_is_denied() const {
  namespace redis = detail::redis;
  if (store_.kind != Store::Kind::redis) return false;
  detail::ClientState& state = *detail::Access::state(store_.client);
  const std::string& prefix = state.options().prefix;
  const std::string key = redis::side_key(prefix, redis::slot_of(prefix + name_), "fence");
  const auto result = detail::try_inspect_key(state, key);
  const auto* fault = std::get_if<detail::Fault>(&result);
  return fault != nullptr && fault->reason == detail::Reason::key_denied;
}

Lock CommandLock::ask(detail::Duration wait, const std::stop_token& stop) const {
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
    return detail::quote(name_) + " is busy";  // The wait retries, and reports a lasting error.
  }
}

}  // namespace latchkey::cli
