// One thread: how long one acquire and one release take.

#include <shared_mutex>

#include "harness.hpp"
#include "raw.hpp"

namespace bench {
namespace {

void one_thread(benchmark::State& state) {
  Server server;
  server.will_fence("lock");
  Raw raw{server.url()};
  Raw::Name name{server.prefix(), "lock"};
  latchkey::SharedMutex mutex{server.client(), "lock"};
  const auto listener = [](const latchkey::Event&) {};
  compare(state,
          {{"raw", [&] { raw.cycle(name); }},
           {"plain", cycle_of(server.client(), "lock")},
           {"listener", cycle_of(server.client({.on_event = listener}), "lock")},
           {"fixed_lease", cycle_of(server.client(), "lock", {.watchdog = false})},
           {"fenced", cycle_of(server.client(), "lock", {.fencing = true})},
           {"permit", cycle_of(server.client(), latchkey::Resource::permit("lock", 4))},
           {"reader", cycle_of(server.client(), latchkey::Resource::shared("lock"))},
           {"shared_mutex", [&] { const std::shared_lock guard{mutex}; }},
           {"spin", cycle_of(server.client({.spin = 200us}), "lock")}},
          6s);
}

void readers(benchmark::State& state) {
  const Server server;
  const latchkey::Client client = server.client();
  const auto few = latchkey::Resource::shared("few");
  const auto many = latchkey::Resource::shared("many");
  std::vector<latchkey::Lock> others;
  for (int reader = 1; reader < 10; ++reader) others.emplace_back(client, few);
  for (int reader = 1; reader < 10'000; ++reader) others.emplace_back(client, many);
  compare(state, {{"of_10", cycle_of(client, few)}, {"of_10000", cycle_of(client, many)}}, 1s);
  require(others.front().held(), "that the other readers stayed");
}

const auto* const one_thread_case = add_case("one_thread", one_thread);
const auto* const readers_case = add_case("readers", readers);

}  // namespace
}  // namespace bench
