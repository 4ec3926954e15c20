// Very many held locks: are they kept, and at what cost?

#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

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

double heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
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
  const auto locks = take(client, size_of(state), {.ttl = ttl, .watchdog = true});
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

  const auto kept =
      std::count_if(locks.begin(), locks.end(), [](const auto& lock) { return lock.held(); });
  state.counters["lost"] = count - static_cast<double>(kept);
  state.counters["client_threads"] = most_threads - others.count - second_clients_threads;
  state.counters["bytes_per_lock"] = (most_heap - heap_before) / count;
  state.counters["cpu_us_per_renewal"] = cpu * 1e6 / renewals;
  state.counters["bystanders_lost"] = bystanders.lost();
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
const auto* const dropped_in_outage_case =
    add_case("overload/dropped_in_outage", dropped_in_outage) -> Arg(10'000) -> Arg(100'000);

}  // namespace
}  // namespace bench
