#include <thread>

#include "torture/redis_faults.hpp"
#include "torture/store.hpp"

namespace torture {
namespace {

struct StandaloneOptions {
  std::size_t servers = 1;
  /// Restarts keep the data.
  bool durable = false;
  /// Flushes and evictions are among the faults.
  bool drops_keys = false;
};

/// Independent servers, each behind a proxy: one Redis, or the nodes of a Redlock.
class Standalone final : public Store {
 public:
  explicit Standalone(StandaloneOptions options) : options_{options} {
    // Without fsync the file still outlives the process: Redis writes it before it replies.
    const support::RedisOptions redis{.config =
                                          options.durable ? "appendonly yes\nappendfsync no" : ""};
    while (servers_.size() < options.servers) {
      proxies_.emplace_back(servers_.emplace_back(redis).port());
    }
  }

  Routes routes() const override {
    Routes routes;
    for (std::size_t worker = 0; worker < kWorkers; ++worker) {
      for (std::size_t i = 0; i < servers_.size(); ++i) {
        routes.at(worker).push_back(worker == kProxied ? proxies_[i].url() : servers_[i].url());
      }
    }
    return routes;
  }

  Faults faults() override {
    Faults faults = network_faults(proxies_);
    for (Fault& fault : server_faults(servers_)) faults.push_back(std::move(fault));
    faults.push_back(on_holder("restart", [this](FaultContext& context, std::size_t) {
      restart(context, servers_.size(), false);
    }));
    faults.push_back(
        on_holder("kill, and restart later", [this](FaultContext& context, std::size_t) {
          restart(context, 1 + context.random.below(servers_.size() / 2 + 1), true);
        }));
    if (options_.drops_keys) {
      faults.push_back(on_holder("flush", [this](FaultContext& context, std::size_t) {
        context.may_lose_locks(false, [&] { servers_.front().call({"FLUSHALL"}); });
        context.let_fault_last();
      }));
      faults.push_back(
          on_holder("evict", [this](FaultContext& context, std::size_t) { evict(context); }));
    }
    return faults;
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(servers_, ttl); }

 private:
  void restart(FaultContext& context, std::size_t count, bool later) {
    const std::size_t first = context.random.below(servers_.size());
    context.may_lose_locks(options_.durable || context.workload.restart_grace, [&] {
      for (std::size_t i = 0; i < count; ++i) servers_[(first + i) % servers_.size()].kill();
    });
    if (later) context.let_fault_last();
    for (std::size_t i = 0; i < count; ++i) servers_[(first + i) % servers_.size()].restart();
    if (!later) context.let_fault_last();
  }

  /// Other data fills the memory, so that some locks and side keys go and others stay.
  void evict(FaultContext& context) {
    const support::RedisServer& server = servers_.front();
    support::RedisConnection admin = server.connect();
    const auto number = [&](const char* field) { return std::stoll(server.info(field)); };
    const std::int64_t evicted = number("evicted_keys");
    const std::string value(16384, 'x');
    support::Command remove_filling{"DEL"};
    admin.call({"CONFIG", "SET", "maxmemory-policy",
                context.random.one_in(2) ? "allkeys-random" : "volatile-ttl"});
    context.may_lose_locks(false, [&] {
      admin.call({"CONFIG", "SET", "maxmemory", std::to_string(number("used_memory") + 500'000)});
      support::wait_until("keys to be evicted", [&] {
        for (int i = 0; i < 20; ++i) {
          remove_filling.push_back("filling:" + std::to_string(remove_filling.size()));
          admin.try_call({"SET", remove_filling.back(), value, "EX", "60"});
        }
        return number("evicted_keys") > evicted + 50;
      });
      admin.call({"CONFIG", "SET", "maxmemory", "0"});
    });
    admin.call(remove_filling);
    context.let_fault_last();
  }

  StandaloneOptions options_;
  Servers servers_;
  std::deque<support::FaultProxy> proxies_;
};

/// It never loses a fence counter, which together with a step back would let fences fall.
class SteppingClock final : public Store {
 public:
  SteppingClock() { servers_.emplace_back(support::RedisOptions{.own_clock = true}); }

  Routes routes() const override { return same_route(servers_.front().url()); }

  Faults faults() override {
    return {on_holder("step the clock forward",
                      [this](FaultContext& context, std::size_t) {
                        context.may_lose_locks(
                            false, [&] { step(context.random.up_to(2 * context.workload.ttl)); });
                        context.let_fault_last();
                      }),
            on_holder("step the clock back", [this](FaultContext& context, std::size_t) {
              const Time length = context.random.up_to(2 * context.workload.ttl);
              step(-length);
              // Until then, keys outlast their TTL.
              std::this_thread::sleep_for(length);
            })};
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(servers_, ttl); }

 private:
  void step(Time length) {
    ahead_ += std::chrono::ceil<Millis>(length);
    servers_.front().set_clock(ahead_);
  }

  Servers servers_;
  Millis ahead_{};
};

}  // namespace

std::unique_ptr<Store> volatile_redis(const Workload& workload) {
  return std::make_unique<Standalone>(StandaloneOptions{.drops_keys = !workload.restart_grace});
}

std::unique_ptr<Store> durable_redis(const Workload& /*workload*/) {
  return std::make_unique<Standalone>(StandaloneOptions{.durable = true});
}

std::unique_ptr<Store> redis_with_stepping_clock(const Workload& /*workload*/) {
  return std::make_unique<SteppingClock>();
}

std::unique_ptr<Store> redlock(const Workload& /*workload*/) {
  return std::make_unique<Standalone>(StandaloneOptions{.servers = 5});
}

}  // namespace torture
