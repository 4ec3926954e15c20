// Many clients on one name: is the wait fair, and what does it cost the server?

#include <algorithm>
#include <atomic>
#include <latch>
#include <mutex>
#include <numeric>
#include <thread>

#include "harness.hpp"
#include "raw.hpp"
#include "support/fault_proxy.hpp"
#include "support/request_log.hpp"

namespace bench {
namespace {

/// Acquires for one contender, calls `inside`, and releases.
using Turn = std::function<void(std::size_t contender, const std::function<void()>& inside)>;

struct Contention {
  double rate = 0;
  double fairness = 0;
  double longest_wait_ms = 0;
  double most_turns_waited = 0;  ///< Others' acquisitions in one wait, divided by contenders.
  double acquisitions = 0;
};

Contention contend(std::size_t contenders, Clock::duration length, const Turn& turn) {
  Contention result;
  std::vector<double> counts(contenders);
  std::atomic<long> taken{0};
  std::atomic<int> holders{0};
  std::mutex mutex;
  result.rate = rate_of(contenders, length, [&](std::size_t contender) {
    const auto asked = Clock::now();
    const long taken_before = taken;
    turn(contender, [&] {
      require(++holders == 1, "one holder");
      {
        const std::lock_guard guard{mutex};
        const double turns =
            static_cast<double>(taken++ - taken_before) / static_cast<double>(contenders);
        result.most_turns_waited = std::max(result.most_turns_waited, turns);
        result.longest_wait_ms = std::max(result.longest_wait_ms, seconds_since(asked) * 1e3);
        ++counts[contender];
      }
      std::this_thread::sleep_for(1ms);
      --holders;
    });
  });
  result.acquisitions = static_cast<double>(taken);
  const double squares = std::inner_product(counts.begin(), counts.end(), counts.begin(), 0.0);
  result.fairness =
      result.acquisitions * result.acquisitions / (static_cast<double>(contenders) * squares);
  return result;
}

void report(benchmark::State& state, const Server& server, const std::string& name,
            const Turn& turn) {
  const auto contenders = static_cast<std::size_t>(state.range(0));
  const Contention result = contend(contenders, 1500ms, turn);
  state.counters[name + ".per_s"] = result.rate;
  state.counters[name + ".jain"] = result.fairness;
  state.counters[name + ".longest_wait_ms"] = result.longest_wait_ms;
  state.counters[name + ".longest_wait_turns"] = result.most_turns_waited;

  // In a run of its own, because MONITOR slows the server; and never on a server of the user's.
  if (server.own() == nullptr) return;
  support::RequestLog log{*server.own()};
  const double acquisitions = contend(contenders, 500ms, turn).acquisitions;
  state.counters[name + ".requests"] = static_cast<double>(log.take().size()) / acquisitions;
}

void one_name(benchmark::State& state) {
  const auto contenders = static_cast<std::size_t>(state.range(0));
  const Server server;
  const std::string key = server.prefix() + "lock";

  std::vector<latchkey::Client> clients;
  while (clients.size() < contenders) clients.push_back(server.client());
  const Turn queue = [&](std::size_t contender, const std::function<void()>& inside) {
    const latchkey::Lock lock{clients[contender], "lock"};
    inside();
  };
  contend(contenders, 200ms, queue);  // Subscribes.
  report(state, server, "latchkey", queue);

  std::vector<Raw> raw;
  while (raw.size() < contenders) raw.emplace_back(server.url());
  std::vector<Raw::Name> names(contenders, {server.prefix(), "lock"});
  report(state, server, "polling", [&](std::size_t contender, const std::function<void()>& inside) {
    while (!raw[contender].try_acquire(names[contender])) std::this_thread::sleep_for(1ms);
    inside();
    raw[contender].release(names[contender]);
  });

  std::vector<Raw> listeners;
  while (listeners.size() < contenders)
    listeners.emplace_back(server.url()).call({"SUBSCRIBE", key});
  const std::string broadcast =
      raw.front()
          .call({"SCRIPT", "LOAD",
                 "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end "
                 "redis.call('DEL', KEYS[1]) redis.call('PUBLISH', KEYS[1], '') return 1"})
          ->str;
  report(state, server, "broadcast",
         [&](std::size_t contender, const std::function<void()>& inside) {
           while (!raw[contender].try_acquire(names[contender])) listeners[contender].receive();
           inside();
           raw[contender].call({"EVALSHA", broadcast, "1", key, names[contender].token});
         });
}

// Threads take turns with an empty section, over a long link: on one client, and then on a client
// each, as processes would.
void hand_over(benchmark::State& state) {
  const support::RedisServer server;
  support::FaultProxy link{server.port()};
  link.delay(5ms);
  Raw raw{link.url()};
  const double round_trips = rate_of(1, 1s, [&](std::size_t) { raw.call({"PING"}); });
  const auto threads = static_cast<std::size_t>(state.range(0));
  const auto measure = [&](const char* label, std::size_t count, bool fencing) {
    std::vector<latchkey::Client> clients;
    while (clients.size() < count) clients.emplace_back(link.url());
    const auto turn = [&](std::size_t index) {
      const latchkey::Lock lock{clients[index % count], "lock", {.fencing = fencing}};
    };
    rate_of(threads, 500ms, turn);  // Subscribes.
    state.counters[std::string{label} + ".round_trips"] = round_trips / rate_of(threads, 3s, turn);
  };
  measure("one_client", 1, false);
  measure("several_clients", threads, false);
  measure("several_fenced", threads, true);
}

void idle_waiters(benchmark::State& state) {
  const auto waiters = state.range(0);
  const support::RedisServer server;  // Counting takes MONITOR.
  const latchkey::Client client{server.url()};
  const latchkey::Lock holder{latchkey::Client{server.url()}, "lock"};
  std::stop_source stop;
  std::latch ended{waiters};
  for (auto count = waiters; count > 0; --count) {
    latchkey::async_acquire(
        client, "lock", 20s, {},
        [&](const std::exception_ptr&, latchkey::Lock) { ended.count_down(); }, stop.get_token());
  }
  std::this_thread::sleep_for(500ms);
  state.counters["queued"] = static_cast<double>(latchkey::inspect(client, "lock").waiters);

  support::RequestLog log{server};
  const auto start = Clock::now();
  std::this_thread::sleep_for(2s);
  state.counters["requests_per_s"] = static_cast<double>(log.take().size()) / seconds_since(start);
  stop.request_stop();
  ended.wait();
}

const auto* const one_name_case = add_case("contention", one_name) -> Arg(8) -> Arg(64);
const auto* const hand_over_case = add_case("hand_over", hand_over) -> Arg(8);
const auto* const idle_waiters_case = add_case("idle_waiters", idle_waiters) -> Arg(1000);

}  // namespace
}  // namespace bench
