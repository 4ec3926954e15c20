// Very many held locks: are they kept, and at what cost?

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include <latchkey/list.hpp>
#include <latchkey/metrics.hpp>

#include "overload.hpp"
#include "support/fault_proxy.hpp"

namespace bench {
namespace {

struct LibraryThreads {
  double count = 0;
  double cpu_seconds = 0;
};

LibraryThreads library_threads() {
  LibraryThreads threads;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::string name;
    double nanoseconds = 0;
    std::ifstream{task.path() / "comm"} >> name;
    std::ifstream{task.path() / "schedstat"} >> nanoseconds;
    if (!name.starts_with("latchkey-")) continue;
    ++threads.count;
    threads.cpu_seconds += nanoseconds / 1e9;
  }
  return threads;
}

// Over a 5 ms round trip, for longer than the TTL. Every connection is dropped once.
void renewed_locks(benchmark::State& state) {
  constexpr auto ttl = 30s;
  const auto count = static_cast<double>(size_of(state));
  const support::RedisServer server;
  support::FaultProxy link{server.port()};
  link.delay(2500us);
  const latchkey::Client client{link.url()};
  const LibraryThreads others = library_threads();
  const Bystanders bystanders{client, latchkey::Client{server.url()}};
  constexpr double second_clients_threads = 1;

  const double heap_before = heap_bytes();
  auto locks = take(client, size_of(state), {.ttl = ttl});
  const LibraryThreads before = library_threads();
  const auto renewals_before = server.calls("pexpire");
  link.cut();

  double most_threads = 0;
  double most_heap = 0;
  for (const auto end = Clock::now() + ttl + 1s; Clock::now() < end;
       std::this_thread::sleep_for(250ms)) {
    most_threads = std::max(most_threads, library_threads().count);
    most_heap = std::max(most_heap, heap_bytes());
  }
  const double cpu = library_threads().cpu_seconds - before.cpu_seconds;
  const auto renewals = static_cast<double>(server.calls("pexpire") - renewals_before);

  state.counters["lost"] = count - static_cast<double>(count_held(locks));
  state.counters["client_threads"] = most_threads - others.count - second_clients_threads;
  state.counters["bytes_per_lock"] = (most_heap - heap_before) / count;
  state.counters["cpu_us_per_renewal"] = cpu * 1e6 / renewals;
  state.counters["bystanders_lost"] = bystanders.lost();
  release_all(locks);
}

std::size_t from_environment(const char* name, std::size_t otherwise) {
  const char* given = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return given != nullptr ? std::stoul(given) : otherwise;
}

// The server restarts without its data. Everything but the grace is at its default.
void empty_restart(benchmark::State& state) {
  const std::size_t count = from_environment("LATCHKEY_BENCH_LOCKS", 1'000'000);
  const std::chrono::milliseconds grace(from_environment("LATCHKEY_BENCH_GRACE_MS", 20'000));
  support::RedisServer server;
  const LibraryThreads others = library_threads();
  const latchkey::Client client{server.url(), {.restart_grace = grace}};
  auto locks = take(client, count, {});

  server.restart_empty();
  const auto start = Clock::now();
  support::RedisConnection observer = server.connect();
  const auto stored = [&] { return static_cast<std::size_t>(observer.call({"DBSIZE"}).integer); };
  std::vector<std::pair<double, std::size_t>> progress;
  double most_threads = 0;
  // A second longer, since a client may date the grace from later than the restart.
  for (; Clock::now() < start + grace + 1s; std::this_thread::sleep_for(10ms)) {
    const std::size_t keys = stored();
    progress.emplace_back(seconds_since(start), keys);
    most_threads = std::max(most_threads, library_threads().count);
  }

  // Every holder that was too late has to hear of it.
  std::size_t kept = 0;
  wait_for([&] {
    std::this_thread::sleep_for(250ms);
    const std::size_t side_keys = observer.call({"KEYS", "latchkey:*"}).elements.size();
    kept = count_held(locks);
    return kept + side_keys <= stored();
  });
  const auto done = std::find_if(progress.begin(), progress.end(),
                                 [kept](const auto& sample) { return sample.second >= kept; });
  require(done != progress.end(), "that no lock is taken back after the grace");
  state.counters["locks"] = static_cast<double>(count);
  state.counters["grace_s"] = std::chrono::duration<double>{grace}.count();
  state.counters["lost"] = static_cast<double>(count - kept);
  state.counters["reclaimed"] = static_cast<double>(kept);
  state.counters["reclaiming_s"] = done->first;
  state.counters["client_threads"] = most_threads - others.count;
  release_all(locks);
}

// The longest cycle of another lock on the same client, while nothing else happens, during scrapes
// and during a listing.
void observed_locks(benchmark::State& state) {
  const support::RedisServer server;
  const latchkey::Client client{server.url()};
  const Bystanders bystanders{client, latchkey::Client{server.url()}};
  const latchkey::Metrics metrics;
  metrics.track(client);
  auto locks = take(client, size_of(state), {.ttl = 1h});

  const auto beside_cycles = [&](const std::string& name, const std::function<void()>& work) {
    std::atomic<bool> over{false};
    auto cycles = std::async(std::launch::async, [&] {
      Samples samples;
      do {
        samples.measure(1, [&client] { const latchkey::Lock lock{client, "cycle"}; });
      } while (!over);
      return samples;
    });
    const auto start = Clock::now();
    double calls = 0;
    try {
      for (; Clock::now() < start + 2s; ++calls) work();
    } catch (...) {
      over = true;
      throw;
    }
    over = true;
    Samples samples = cycles.get();
    state.counters[name + ".longest_cycle_ms"] = samples.percentile(100) / 1e3;
    state.counters[name + ".p99.9_cycle_ms"] = samples.percentile(99.9) / 1e3;
    return seconds_since(start) * 1e3 / calls;
  };
  beside_cycles("idle", [] { std::this_thread::sleep_for(100ms); });
  state.counters["scrape.ms"] =
      beside_cycles("scrape", [&] { require(!metrics.text().empty(), "metrics"); });
  state.counters["list.ms"] = beside_cycles("list", [&] {
    require(latchkey::list(client, "[0-9]*").size() == locks.size(), "every lock in the list");
  });
  state.counters["bystanders_lost"] = bystanders.lost();
  release_all(locks);
}

// The server is dead, so there can be no bystanders.
void dropped_in_outage(benchmark::State& state) {
  support::RedisServer server;
  const latchkey::Client client{server.url()};
  auto locks = take(client, size_of(state), {});
  server.kill();

  const double cpu_before = library_threads().cpu_seconds;
  const auto start = Clock::now();
  double longest = 0;
  for (latchkey::Lock& lock : locks) {
    const auto began = Clock::now();
    lock = {};
    longest = std::max(longest, seconds_since(began));
  }
  std::this_thread::sleep_for(10s);
  state.counters["longest_drop_ms"] = longest * 1e3;
  state.counters["core_percent"] =
      100 * (library_threads().cpu_seconds - cpu_before) / seconds_since(start);
}

const auto* const renewed_locks_case =
    add_case("overload/renewed_locks", renewed_locks) -> Arg(100'000) -> Arg(1'000'000);
const auto* const empty_restart_case = add_case("overload/empty_restart", empty_restart);
const auto* const observed_locks_case =
    add_case("overload/observed_locks", observed_locks) -> Arg(20'000) -> Arg(200'000);
const auto* const dropped_in_outage_case =
    add_case("overload/dropped_in_outage", dropped_in_outage) -> Arg(10'000) -> Arg(100'000);

}  // namespace
}  // namespace bench
