#include <set>

#include <latchkey/detail/client/access.hpp>
#include <latchkey/testing.hpp>

#include <latchkey/detail/base/limits.hpp>
#include "client/walk.hpp"
#include "testing/state.hpp"

namespace latchkey::testing {

Store::Store() : state_{std::make_shared<detail::memory::State>()} {}

Client Store::client(ClientOptions options) const {
  detail::reject_if_reserved("prefix", options.prefix);
  const std::lock_guard clock_stays{state_->advancing};
  const Client made =
      detail::Access::make_client(std::move(options), detail::memory::store_factory(state_));
  const std::lock_guard guard{state_->mutex};
  std::erase_if(state_->clients, [](const auto& each) { return each.expired(); });
  state_->clients.push_back(detail::Access::state(made));
  return made;
}

// The holders hear first, so that no successor overlaps one whose `held()` is still true.
bool Store::lose(StringView key) const {
  std::unique_lock guard{state_->mutex};
  const std::vector<detail::ClaimPtr> found = state_->locks.holders(std::string{key});
  const auto clients = state_->clients;
  guard.unlock();
  const std::set<detail::ClaimPtr> holders{found.begin(), found.end()};

  std::vector<std::shared_ptr<detail::ClientState>> told;
  for (const auto& weak : clients) {
    const auto each = weak.lock();
    if (!each) continue;
    bool held_here = false;
    const auto visit = [&](detail::Operation& operation) {
      if (!operation.holds(holders)) return true;
      operation.lose("Store::lose took it");
      held_here = true;
      return true;
    };
    detail::OperationWalk walk{each->runtime()};
    for (bool more = !holders.empty(); more;) more = walk.step(visit);
    if (held_here) told.push_back(each);
  }

  for (const detail::ClaimPtr& holder : holders) {
    const std::lock_guard each{state_->mutex};
    state_->locks.release(*holder);
  }
  for (const auto& each : told) each->drain();
  return !holders.empty();
}

void Store::set_reachable(bool reachable) const {
  const std::lock_guard guard{state_->mutex};
  state_->reachable = reachable;
}

void Store::set_frozen(bool frozen) const {
  const std::lock_guard guard{state_->mutex};
  state_->frozen = frozen;
}

void Store::set_replicas(int count) const {
  if (count < 0) detail::reject("the number of replicas is negative");
  const std::lock_guard guard{state_->mutex};
  state_->replicas = count;
}

}  // namespace latchkey::testing
