#include "torture/scenario.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <stdexcept>

namespace torture {
namespace {

using namespace std::chrono_literals;

/// Grants between one fault and the next, so that each hits a working system.
constexpr std::size_t kGrantsBetweenFaults = 20;

void inject_all(FaultContext& context, Faults faults, Random& random, Quota quota) {
  const std::size_t total = std::max(quota.faults, faults.size());
  for (std::size_t done = 0; done < total; ++done) {
    const std::size_t next = done % faults.size();
    std::swap(faults[next], faults[next + random.below(faults.size() - next)]);
    context.random = Random{random.seed()};
    context.victim = random.below(kWorkers);
    const Fault& fault = faults[next];
    try {
      context.workers.wait_for_acquisitions(
          std::max(quota.acquisitions * (done + 1) / total,
                   context.workers.acquisitions() + kGrantsBetweenFaults));
      const Time from = now();
      fault.inject(context);
      context.history.faults.push_back({fault.name, {from, now()}});
    } catch (const std::exception& error) {
      throw std::runtime_error(explain({}, context.history) + "at the next fault, " + fault.name +
                               ": " + error.what());
    }
  }
}

}  // namespace

const std::vector<Scenario>& scenarios() {
  static const std::vector<Scenario> all{
      {"redis", volatile_redis},
      {"redis_unfenced", durable_redis, {.fencing = false}},
      {"redis_clock", redis_with_stepping_clock},
      {"host_name", host_name},
      {"sentinel", sentinel},
      {"sentinel_stale", stale_sentinels},
      {"cluster", cluster},
      {"cluster_clocks", cluster_with_different_clocks},
#ifdef TORTURE_ETCD
      {"etcd", etcd, {.backend = Backend::etcd, .ttl = 1700ms, .timeout = 2s, .groups = false}},
#endif
#ifdef TORTURE_ZOOKEEPER
      {"zookeeper",
       zookeeper,
       {.backend = Backend::zookeeper, .ttl = 3s, .timeout = 2s, .groups = false}},
#endif
#ifdef TORTURE_REDLOCK
      {"redlock",
       redlock,
       {.backend = Backend::redlock, .fencing = false, .several = false, .groups = false}},
#endif
  };
  return all;
}

const Scenario& scenario_named(const std::string& name) {
  std::string choices;
  for (const Scenario& scenario : scenarios()) {
    if (scenario.name == name) return scenario;
    choices += ' ' + scenario.name;
  }
  throw std::invalid_argument("there is no such scenario; choose from:" + choices);
}

Faults faults_of(Store& store, const std::string& only) {
  Faults faults = worker_faults();
  for (Fault& fault : store.faults()) faults.push_back(std::move(fault));
  if (only.empty()) return faults;
  std::erase_if(faults, [&](const Fault& fault) { return fault.name != only; });
  if (faults.empty()) throw std::invalid_argument("the scenario has no fault " + only);
  return faults;
}

History run(const Scenario& scenario, const RunOptions& options) {
  const Workload& workload = scenario.workload;
  const std::unique_ptr<Store> store = scenario.start();
  Random random{options.seed};
  Workers workers{workload, store->routes(), random.seed()};
  History history;
  FaultContext context{workload, workers, history, random};

  inject_all(context, faults_of(*store, options.only), random, options.quota);

  // A snapshot, a replica or a break may have left a long lease behind.
  static_cast<void>(support::eventually(
      [&] {
        const std::vector<Key> keys = store->keys(workload.ttl);
        return std::none_of(keys.begin(), keys.end(),
                            [](const Key& key) { return key.left > key.limit; });
      },
      kLongestTtl));
  history.faults_ended = now();
  history.keys = store->keys(workload.ttl);
  workers.wait_for_recovery(history.faults_ended);
  workers.stop_locking();
  for (Key& key : store->keys(workload.ttl)) history.keys.push_back(std::move(key));
  // Queues and ages live longer, and their expiry has just been recorded.
  static_cast<void>(support::eventually([&] {
    history.leftovers = store->keys(workload.ttl);
    std::erase_if(history.leftovers, [&](const Key& key) { return key.limit > workload.ttl; });
    return history.leftovers.empty();
  }));
  workers.finish(history);
  return history;
}

std::string explain(const Report& report, const History& history) {
  using Seconds = std::chrono::duration<double>;
  std::ostringstream text;
  text << std::fixed << std::setprecision(6);
  for (const auto& [fault, span] : history.faults) {
    text << Seconds{span.from}.count() << " to " << Seconds{span.until}.count() << ": " << fault
         << '\n';
  }
  for (std::size_t i = 0; i < std::min<std::size_t>(report.violations.size(), 10); ++i) {
    text << report.violations[i] << '\n';
  }
  return text.str();
}

}  // namespace torture
