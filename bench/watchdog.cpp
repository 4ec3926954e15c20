// Very many renewed locks over a slow link: are they kept, and at what cost?

#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <semaphore>
#include <thread>

#include "harness.hpp"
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

std::vector<latchkey::Lock> take(const latchkey::Client& client, std::size_t count,
                                 const latchkey::LockOptions& options) {
  constexpr std::ptrdiff_t in_flight = 1000;
  std::vector<latchkey::Lock> locks(count);
  std::counting_semaphore<> room{in_flight};
  for (std::size_t index = 0; index < count; ++index) {
    room.acquire();
    latchkey::async_acquire(client, std::to_string(index), 0s, options,
                            [&, index](const std::exception_ptr&, latchkey::Lock lock) {
                              locks[index] = std::move(lock);
                              room.release();
                            });
  }
  for (std::ptrdiff_t freed = 0; freed < in_flight; ++freed) room.acquire();
  return locks;
}

void renewed_locks(benchmark::State& state) {
  constexpr auto ttl = 9s;
  const auto count = static_cast<double>(state.range(0));
  const support::RedisServer server;  // Never the user's: the link's delay is part of the case.
  support::FaultProxy link{server.port()};
  link.delay(2500us);
  const latchkey::Client client{link.url()};

  const double heap_before = heap_bytes();
  const auto locks = take(client, static_cast<std::size_t>(count), {.ttl = ttl, .watchdog = true});
  for (const latchkey::Lock& lock : locks) benchmark::DoNotOptimize(lock.lost());

  const LibraryThreads before = library_threads();
  const auto renewals_before = server.calls("pexpire");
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
  state.counters["threads"] = most_threads;
  state.counters["bytes_per_lock"] = (most_heap - heap_before) / count;
  state.counters["cpu_us_per_renewal"] = cpu * 1e6 / renewals;
}

const auto* const renewed_locks_case =
    add_case("renewed_locks", renewed_locks) -> Arg(10'000) -> Arg(100'000);

}  // namespace
}  // namespace bench
