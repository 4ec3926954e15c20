// Far more calls at once than etcd can answer within the client's timeout.

#include <algorithm>

#include <latchkey/etcd.hpp>

#include "overload.hpp"
#include "support/etcd_cluster.hpp"

namespace bench {
namespace {

/// How many locks 16 threads can take within the timeout, which is what etcd can do for one client.
double capacity_of(const std::string& url, std::chrono::milliseconds timeout) {
  constexpr std::size_t threads = 16;
  const latchkey::Client client = latchkey::etcd::connect(url, {.prefix = "capacity:"});
  std::vector<std::vector<latchkey::Lock>> locks(threads);
  const double rate = rate_of(threads, timeout, [&](std::size_t thread) {
    locks[thread].emplace_back(client, latchkey::detail::random_uuid());
  });
  return rate * std::chrono::duration<double>{timeout}.count();
}

void etcd_burst(benchmark::State& state) {
  const support::EtcdCluster etcd{{.nodes = 1, .quick = false}};
  const auto count = static_cast<double>(size_of(state));
  const double capacity = capacity_of(etcd.url(), latchkey::detail::default_timeout);
  const latchkey::Client client = latchkey::etcd::connect(etcd.url());
  const Bystanders bystanders{client, latchkey::etcd::connect(etcd.url())};

  std::vector<latchkey::Lock> locks(size_of(state));
  std::atomic<std::size_t> ended{0};
  for (std::size_t index = 0; index < locks.size(); ++index) {
    latchkey::async_acquire(client, std::to_string(index), 0s, {},
                            [&, index](const std::exception_ptr&, latchkey::Lock lock) {
                              locks[index] = std::move(lock);
                              ++ended;
                            });
  }
  wait_for([&] { return ended == locks.size(); });
  const auto start = Clock::now();
  require(latchkey::Lock{client, "after"}.release() == latchkey::ReleaseResult::released,
          "a cycle");
  state.counters["usable_after_ms"] = seconds_since(start) * 1e3;

  const auto granted = static_cast<double>(
      std::count_if(locks.begin(), locks.end(), [](const auto& lock) { return lock.held(); }));
  state.counters["granted"] = granted;
  state.counters["granted.ratio"] = granted / std::min(capacity, count);
  state.counters["bystanders_lost"] = bystanders.lost();
}

const auto* const etcd_burst_case =
    add_case("overload/etcd_burst", etcd_burst) -> Arg(1'000) -> Arg(10'000);

}  // namespace
}  // namespace bench
