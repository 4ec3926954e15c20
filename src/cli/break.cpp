#include <algorithm>

#include <latchkey/detail/admin.hpp>
#include <latchkey/inspect.hpp>

#include "cli/actions.hpp"
#include "cli/secrets.hpp"
#include "cli/store.hpp"

namespace latchkey::cli {

int break_lock(const Arguments& arguments) {
  const Store store = open_store(arguments.store);
  const LockInfo info = inspect(store.client, arguments.name);
  // Another library's token may hold bytes that status shows escaped.
  const auto holder = std::find_if(info.holders.begin(), info.holders.end(), [&](const auto& each) {
    return arguments.token == each.token ||
           arguments.token == detail::printable(each.token, each.token.size());
  });
  if (holder == info.holders.end()) {
    throw Failure{exit_code::no, "no holder has the token " + detail::quote(arguments.token) +
                                     ": " + summary(arguments.name, info)};
  }

  const bool released = detail::break_hold(store.client, arguments.name, info.kind, *holder);
  // "No" is also the answer if the holder has just left, or if a first reply was lost.
  if (!released) {
    const LockInfo after = inspect(store.client, arguments.name);
    if (std::any_of(after.holders.begin(), after.holders.end(),
                    [&](const auto& each) { return each.token == holder->token; })) {
      throw Failure{exit_code::refused, "the server kept it: " + summary(arguments.name, after)};
    }
  }

  print("broke the hold of " +
        detail::printable(holder->owner.empty() ? holder->token : holder->owner) + " on " +
        detail::quote(without_password(arguments.name)) + '\n');
  say("the old holder learns of this only at its next renewal, and may go on working until then");
  return 0;
}

}  // namespace latchkey::cli
