// The stores of docs/stores.md side by side, and Redlock, etcd and ZooKeeper beside their
// baselines. It always starts servers of its own.

#include <curl/curl.h>

#include <deque>
#include <memory>

#include <latchkey/etcd.hpp>
#include <latchkey/redlock.hpp>
#include <latchkey/zookeeper.hpp>

#include "bare_zookeeper.hpp"
#include "harness.hpp"
#include "raw.hpp"
#include "support/etcd_cluster.hpp"
#include "support/fault_proxy.hpp"
#include "support/replica_set.hpp"
#include "support/zookeeper_ensemble.hpp"

namespace bench::stores {
namespace {

constexpr std::size_t threads = 16;
constexpr int rounds = 40;
constexpr auto latency_turn = 50ms;
constexpr auto throughput_turn = 400ms;

/// The least that an etcd lock needs: a put under a lease and a delete, on a kept-alive connection.
class BareEtcd {
 public:
  explicit BareEtcd(const std::string& address) : base_{"http://" + address + "/v3/"} {
    require(curl_ != nullptr, "a libcurl handle");
    const curl_write_callback discard = [](char*, std::size_t, std::size_t size, void*) {
      return size;
    };
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(curl_.get(), CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl_.get(), CURLOPT_PROXY, "");
    post("lease/grant", R"({"ID":"1","TTL":"600"})");
  }

  void cycle() {
    post("kv/put", R"({"key":"YmFyZQ==","lease":"1"})");
    post("kv/deleterange", R"({"key":"YmFyZQ=="})");
  }

 private:
  void post(const char* path, const char* body) {
    curl_easy_setopt(curl_.get(), CURLOPT_URL, (base_ + path).c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDS, body);
    require(curl_easy_perform(curl_.get()) == CURLE_OK, "an answer from etcd");
  }

  std::string base_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

/// One acquire and one release, of a name that is the given thread's own.
using Cycle = std::function<void(std::size_t)>;

Cycle locking(const latchkey::Client& client, const latchkey::LockOptions& options = {}) {
  client.ping();
  return [=](std::size_t thread) {
    latchkey::Lock lock{client, std::to_string(thread), options};
    require(lock.release() == latchkey::ReleaseResult::released, "a release");
  };
}

struct Candidate {
  std::string name;
  Cycle cycle;
  bool many_threads = false;
  /// Alternates with `cycle`, call for call, so that both find the machine equally warm.
  std::function<void()> baseline = {};
  Samples samples = {};
  Samples baseline_samples = {};
  std::vector<double> rates = {};
};

/// In short turns, so that all meet the same moods of the machine.
void race(benchmark::State& state, std::vector<Candidate> candidates) {
  for (int round = 0; round < rounds; ++round) {
    for (Candidate& candidate : candidates) {
      const auto cycle = [&candidate] { candidate.cycle(0); };
      Samples{}.measure(2, cycle);
      const auto end = Clock::now() + (candidate.baseline ? 3 : 1) * latency_turn;
      while (Clock::now() < end) {
        if (candidate.baseline) candidate.baseline_samples.measure(1, candidate.baseline);
        candidate.samples.measure(1, cycle);
      }
      if (candidate.many_threads && round % 8 == 0) {
        candidate.rates.push_back(rate_of(threads, throughput_turn, candidate.cycle));
      }
    }
  }
  for (Candidate& candidate : candidates) {
    state.counters[candidate.name + ".p50_us"] = candidate.samples.percentile(50);
    state.counters[candidate.name + ".p99_us"] = candidate.samples.percentile(99);
    if (candidate.many_threads) state.counters[candidate.name + ".per_s"] = median(candidate.rates);
    if (!candidate.baseline) continue;
    const double baseline = candidate.baseline_samples.percentile(50);
    state.counters[candidate.name + ".baseline_p50_us"] = baseline;
    state.counters[candidate.name + ".ratio"] = candidate.samples.percentile(50) / baseline;
  }
}

/// Both clients use the same follower, as two clients in three do.
Candidate on_zookeeper(const support::ZooKeeperEnsemble& servers) {
  const std::string address = servers.address((servers.leader() + 1) % servers.size());
  Candidate candidate{"zookeeper",
                      locking(latchkey::zookeeper::connect("zk://" + address, {.timeout = 30s})),
                      true, [bare = std::make_shared<BareZooKeeper>(address)] { bare->cycle(); }};
  // The servers' JVMs compile their code as it gets used.
  for (const auto end = Clock::now() + 20s; Clock::now() < end; candidate.baseline()) {
    candidate.cycle(0);
  }
  return candidate;
}

void zookeeper_alone(benchmark::State& state) {
  const support::ZooKeeperEnsemble servers{
      {.nodes = static_cast<std::size_t>(state.range(0)), .quick = false}};
  race(state, {on_zookeeper(servers)});
}

void side_by_side(benchmark::State& state) {
  const support::RedisServer redis;
  support::ReplicaSet replicated;
  const support::EtcdCluster etcd{{.nodes = 3, .quick = false}};
  BareEtcd bare_etcd{etcd.address(0)};  // The node that a client asks first.
  const support::ZooKeeperEnsemble zookeeper{{.nodes = 3, .quick = false}};

  const std::deque<support::RedisServer> nodes(5);
  std::deque<support::FaultProxy> links;
  std::vector<std::string> near;
  std::vector<std::string> far;
  std::vector<Raw> in_turn;
  for (const support::RedisServer& node : nodes) {
    links.emplace_back(node.port()).delay(500us);  // Each way.
    near.push_back(node.url());
    far.push_back(links.back().url());
    in_turn.emplace_back(far.back());
  }
  std::vector<Raw::Name> names(nodes.size(), {"", "in_turn"});
  const auto ask_in_turn = [&] {
    for (std::size_t node = 0; node < nodes.size(); ++node) {
      require(in_turn[node].try_acquire(names[node]), "a free key");
    }
    for (std::size_t node = 0; node < nodes.size(); ++node) in_turn[node].release(names[node]);
  };

  race(state,
       {{"redis", locking(latchkey::Client{redis.url()}), true},
        {"replica", locking(latchkey::Client{replicated.primary().url()}, {.replicas = 1}), true},
        {"redlock", locking(latchkey::redlock::connect(near)), true},
        {"redlock_1ms", locking(latchkey::redlock::connect(far, {.prefix = "far:"})), false,
         ask_in_turn},
        {"etcd", locking(latchkey::etcd::connect(etcd.url())), true, [&] { bare_etcd.cycle(); }},
        on_zookeeper(zookeeper)});
}

const auto* const side_by_side_case = add_case("stores", side_by_side);
const auto* const zookeeper_case = add_case("zookeeper", zookeeper_alone) -> Arg(1) -> Arg(3);

}  // namespace
}  // namespace bench::stores
