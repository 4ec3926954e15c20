// `acquire` and `release`: a hold that outlives the process that took it.
#include <latchkey/break_lock.hpp>
#include <latchkey/inspect.hpp>
#include <latchkey/lock.hpp>

#include "admin/admin.hpp"
#include "cli/actions.hpp"
#include "cli/base.hpp"
#include "cli/command_lock.hpp"
#include "cli/duration.hpp"
#include "cli/json.hpp"
#include "cli/signals.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {
namespace {

Store open_redis(const StoreArguments& arguments, const std::string& subcommand) {
  Store store = open_store(arguments);
  if (store.kind != Store::Kind::redis) {
    fail_usage(subcommand +
               " needs Redis, without --redlock: no other store hands a lock on; use run");
  }
  return store;
}

/// A handoff has two characters for each byte, and Linux takes no argument of 128 KiB.
void check_handoff_fits(const std::string& prefix, const std::string& name) {
  constexpr std::size_t longest = 65'000;
  const std::size_t size = prefix.size() + name.size();
  if (size <= longest) return;
  fail_usage("NAME and its prefix have " + std::to_string(size) +
             " bytes, so the handoff would be too long for a command line; acquire takes up to " +
             std::to_string(longest) + ", or use run");
}

/// False if the handoff's hold had already ended; if it was broken, this lets the next holder in.
/// It doesn't adopt the lock first: a full server refuses that, and a failure in between would
/// leave the lock held and the handoff used up.
bool end_hold(const Client& client, const admin::Handoff& handoff) {
  try {
    const LockInfo info = inspect(client, handoff.name);
    if (info.kind != LockInfo::Kind::exclusive || info.holders.empty()) return false;
    const std::string& token = info.holders.front().token;
    const bool held = token == handoff.token;
    if (!held && token != admin::placeholder_for(handoff.token).token) return false;
    return latchkey::break_lock(client, handoff.name, token, {.keep_out = false}) && held;
  } catch (const Error& error) {
    throw Error{static_cast<Errc>(error.code().value()),
                "cannot release " + quote(handoff.prefix + handoff.name, Begins::anywhere) +
                    " on " + admin::address_of(client),
                error.cause()};
  }
}

}  // namespace

int acquire(const Arguments& arguments) {
  const Signals signals;
  const Store store = open_redis(arguments.store, "acquire");
  check_handoff_fits(admin::options_of(store.client).prefix, arguments.name);
  CommandLock command_lock{store, arguments, arguments.lock.options};
  Cancellation cancellation{signals};
  Lock lock = command_lock.acquire(cancellation.token());
  cancellation.finish();
  if (lock.token().empty()) return arguments.lock.busy_code;

  using Json = nlohmann::ordered_json;
  const Json fence = command_lock.options().fencing ? Json(lock.fence()) : Json();
  const std::chrono::milliseconds remaining = lock.remaining();
  if (!lock) throw Failure{exit_code::lost, "the lease ended at once; raise --ttl"};
  const std::string handoff = lock.detach();
  try {
    print(arguments.json
              ? json_line(
                    {{"handoff", handoff}, {"fence", fence}, {"remaining_ms", remaining.count()}})
              : handoff + '\n');
  } catch (const Failure&) {
    end_hold(store.client, admin::Handoff::parse(handoff));  // Nobody else could.
    throw;
  }
  if (command_lock.talkative()) {
    say("nothing renews " + quote(arguments.name) + ": it expires in " +
        format_duration(remaining) + " unless it is released or adopted");
  }
  return 0;
}

int release(const Arguments& arguments) {
  // A job that is being cancelled signals its clean-up too, and the lock would stay held.
  const Signals signals;
  const Store store = open_redis(arguments.store, "release");
  if (!end_hold(store.client, admin::Handoff::parse(*arguments.handoff))) {
    fail_spent_handoff(arguments.name);
  }
  return 0;
}

}  // namespace latchkey::cli
