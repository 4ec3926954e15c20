#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <latchkey/detail/store/store.hpp>
#include <latchkey/detail/store/values.hpp>

#include "testing/cache.hpp"
#include "testing/lock_table.hpp"

namespace latchkey::detail {
class ClientState;
}

namespace latchkey::detail::memory {

/// Tells a waiter's client that its turn has come. With the store's mutex held.
void wake(const Claim& waiter);

/// In a client's loop: passes on the wake-ups that it has yet to collect. False: there are none.
bool deliver_wake_ups(Backend& backend);

/// What a store's clients share. A thread may take the mutex while it is in a client's loop, so it
/// never enters a loop while it has the mutex.
struct State {
  struct FencedValue {
    std::int64_t stamp = 0;
    Value value;
  };

  /// Held throughout `advance`, and to make a client. It is taken before any loop is entered.
  std::mutex advancing;
  SkippingClock clock;

  std::mutex mutex;
  bool reachable = true;
  bool frozen = false;
  int replicas = 0;
  LockTable locks{clock, wake};
  std::map<std::string, FencedValue> fenced_values;
  Cache cache;
  std::vector<std::weak_ptr<ClientState>> clients;
};

StoreFactory store_factory(std::shared_ptr<State> state);

}  // namespace latchkey::detail::memory
