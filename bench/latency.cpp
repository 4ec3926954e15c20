// One thread: how long one acquire and one release take.

#include <algorithm>
#include <random>

#include "harness.hpp"
#include "raw.hpp"

namespace bench {
namespace {

struct Variant {
  std::string name;
  std::function<void()> cycle;
  Samples samples = {};
};

std::function<void()> cycle_of(const latchkey::Client& client, const latchkey::Resource& resource,
                               const latchkey::LockOptions& options = {}) {
  return [=] {
    latchkey::Lock lock{client, resource, options};
    require(lock.release() == latchkey::ReleaseResult::released, "a release");
  };
}

/// Short turns in random order, so that every variant meets the same noise from the machine. The
/// first is the baseline.
void compare(benchmark::State& state, std::vector<Variant> variants, Clock::duration length) {
  constexpr int turn = 50;
  std::vector<std::reference_wrapper<Variant>> order{variants.begin(), variants.end()};
  std::mt19937 random{std::random_device{}()};
  for (const auto end = Clock::now() + length; Clock::now() < end;) {
    std::shuffle(order.begin(), order.end(), random);
    for (Variant& variant : order) {
      Samples{}.measure(turn / 10, variant.cycle);
      variant.samples.measure(turn, variant.cycle);
    }
  }
  for (Variant& variant : variants) {
    state.counters[variant.name + ".p50_us"] = variant.samples.percentile(50);
    state.counters[variant.name + ".p99_us"] = variant.samples.percentile(99);
    state.counters[variant.name + ".p99.9_us"] = variant.samples.percentile(99.9);
    if (&variant == &variants.front()) continue;
    state.counters[variant.name + ".ratio"] =
        variant.samples.percentile(50) / variants.front().samples.percentile(50);
  }
}

void one_thread(benchmark::State& state) {
  Server server;
  server.will_fence("lock");
  Raw raw{server.url()};
  Raw::Name name{server.prefix(), "lock"};
  const auto listener = [](const latchkey::Event&) {};
  compare(state,
          {{"raw", [&] { raw.cycle(name); }},
           {"plain", cycle_of(server.client(), "lock")},
           {"listener", cycle_of(server.client({.on_event = listener}), "lock")},
           {"fixed_lease", cycle_of(server.client(), "lock", {.watchdog = false})},
           {"fenced", cycle_of(server.client(), "lock", {.fencing = true})},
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
