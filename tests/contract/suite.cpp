#include "contract/suite.hpp"

#include <algorithm>
#include <utility>

#include <latchkey/detail/client/access.hpp>

#include "client/process_runtime.hpp"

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

void Contract::expect_nothing_left(const std::vector<Client>& clients) const {
  if (!support::eventually([this] { return store_.contents(prefix_).empty(); })) {
    EXPECT_THAT(store_.contents(prefix_), testing::IsEmpty());
  }
  for (const Client& each : clients) {
    auto& runtime = latchkey::detail::Access::state(each)->runtime();
    const auto in_memory = [&runtime] {
      std::size_t count = 0;
      runtime.loop().run(
          [&] { count = runtime.engine().operations() + runtime.engine().waiters().keys(); });
      return count;
    };
    EXPECT_EVENTUALLY(in_memory() == 0);
  }
}

bool Contract::is_free(Resource resource) const {
  return support::granted(Lock::try_acquire(rival, std::move(resource)));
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
