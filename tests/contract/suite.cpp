#include "contract/suite.hpp"

#include <algorithm>
#include <utility>

namespace contract {

Contract::Contract()
    : store_{running_ ? *running_ : *(running_ = GetParam()())},
      prefix_{"test" + std::to_string(++tests_) + ':'},
      features{store_.features()},
      client{connect({.timeout = kPatience, .on_event = events.sink()})},
      rival{connect()} {
  // Connecting would otherwise come out of the first lease.
  client.ping();
}

Client Contract::connect(ClientOptions options) const {
  options.prefix.insert(0, prefix_);
  return store_.client(std::move(options));
}

void Contract::freeze() {
  store_.freeze();
  frozen_ = true;
}

void Contract::thaw() {
  if (std::exchange(frozen_, false)) store_.thaw();
}

bool Contract::is_free(Resource resource) const {
  return Lock::try_acquire(rival, std::move(resource)).held();
}

std::future<Lock> Contract::wait_for(const std::string& name, Resource resource,
                                     std::stop_token stop) const {
  const std::size_t before = latchkey::inspect(rival, name).waiters;
  auto lock = std::async(std::launch::async, [own = connect(), resource, stop] {
    return Lock::try_acquire_for(own, resource, kPatience, {.ttl = kLong}, stop);
  });
  support::wait_until("the waiter to queue", [&] {
    return !features.queue || latchkey::inspect(rival, name).waiters > before;
  });
  return lock;
}

std::chrono::milliseconds Contract::past(std::chrono::milliseconds ttl) const {
  return std::max(ttl, features.shortest_lease) + features.lease_step + 200ms;
}

}  // namespace contract
