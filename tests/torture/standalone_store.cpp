#include <algorithm>
#include <future>
#include <thread>

#include "torture/checker.hpp"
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
    support::RedisOptions redis{.config = options.durable ? "appendonly yes\nappendfsync no" : ""};
    if (options.drops_keys) redis.config = "maxmemory 16mb\nmaxmemory-policy volatile-lru";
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
    faults.push_back({options_.durable ? "restart from the append-only file" : "restart empty",
                      [this](FaultContext& context) { restart(context, false); }});
    if (!options_.durable) {
      faults.push_back({"restart from an old snapshot",
                        [this](FaultContext& context) { restart(context, true); }});
    }
    faults.push_back({"deliver an acquire after a deletion",
                      [this](FaultContext& context) { deliver_late(context); }});
    if (options_.drops_keys) {
      faults.push_back({"flush", [this](FaultContext& context) { flush(context); }});
      faults.push_back({"evict", [this](FaultContext& context) { evict(context); }});
    }
    return faults;
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(servers_, ttl); }

 private:
  /// Of a Redlock, a minority, a majority or all.
  void restart(FaultContext& context, bool from_snapshot) {
    std::vector<support::RedisServer*> chosen(1 + context.random.below(servers_.size()));
    std::size_t next = context.random.below(servers_.size());
    for (auto& server : chosen) server = &servers_[next++ % servers_.size()];
    const std::function<void()> save = [&] {
      for (const support::RedisServer* server : chosen) server->call({"SAVE"});
    };
    context.must_survive(from_snapshot ? save : nullptr, [&] {
      for (support::RedisServer* server : chosen) server->kill();
      if (context.random.one_in(2)) context.let_fault_last();
      for (support::RedisServer* server : chosen) {
        options_.durable || from_snapshot ? server->restart() : server->restart_empty();
      }
      outlast_grace(context);
    });
  }

  /// A holder that has not heard by the end meets a rival.
  static void outlast_notice(FaultContext& context) {
    std::this_thread::sleep_for(kNotice + Millis{20});
    context.workers.wait_for_rivals();
    context.workers.release_long_leases();
  }

  void flush(FaultContext& context) {
    LongLeases leases = context.every_kind(kLongestTtl);
    leases.at(context.random.below(leases.size())).fixed = true;
    context.workers.hold(leases);
    context.let_fault_last();
    context.may_lose_locks([&] { servers_.front().call({"FLUSHALL"}); });
    outlast_notice(context);
  }

  /// A long lease's first request is held up behind the proxies, and its retry is granted. The
  /// first arrives just after the key has been deleted, and must not hide that from the holder.
  void deliver_late(FaultContext& context) {
    // No other request has this TTL.
    const Millis ttl = std::max(kRenewedTtl, context.workload.ttl) + Millis{1};
    const std::size_t name = context.random.below(context.workload.counters);
    std::deque<support::FaultProxy> behind;
    std::vector<support::FaultProxy::Rule> copies;
    for (std::size_t i = 0; i < servers_.size(); ++i) {
      copies.push_back(behind.emplace_back(servers_[i].port())
                           .on_next("\r\n" + std::to_string(ttl.count()) + "\r\n",
                                    support::Fault::hold_request));
      proxies_[i].retarget(behind.back().port());
      proxies_[i].cut();
    }
    context.workers.wait_for_grant(kProxied);
    auto cutting = std::async(std::launch::async, [&] {
      for (const auto& copy : copies) copy.wait();
      for (support::FaultProxy& proxy : proxies_) proxy.cut();
    });
    context.workers.hold({{kProxied, ttl, Kind::exclusive, name}});
    cutting.get();

    context.may_lose_locks([&] {
      for (const support::RedisServer& server : servers_) server.call({"DEL", lock_name(name)});
      for (const auto& copy : copies) copy.release();
    });
    context.workers.wait_for_losses();
    context.workers.release_long_leases();
    for (std::size_t i = 0; i < servers_.size(); ++i) proxies_[i].retarget(servers_[i].port());
  }

  /// Other data fills the memory, so that some locks and side keys go and others stay. By the
  /// second round of evictions, clients have had a second to stop locking there.
  void evict(FaultContext& context) {
    const support::RedisServer& server = servers_.front();
    support::RedisConnection admin = server.connect();
    const auto set = [&](const char* name, const char* value) {
      admin.call({"CONFIG", "SET", name, value});
    };
    support::Command remove_filling{"DEL"};
    const auto overflow = [&](const char* policy) {
      const std::string value(65536, 'x');
      const auto evicted = [&] { return std::stoll(server.info("evicted_keys")); };
      const std::int64_t before = evicted();
      set("maxmemory-policy", policy);
      set("maxmemory-samples", "64");
      set("maxmemory", "16mb");
      support::wait_until("keys to be evicted", [&] {
        for (int i = 0; i < 60; ++i) {
          remove_filling.push_back("filling:" + std::to_string(remove_filling.size()));
          admin.try_call({"SET", remove_filling.back(), value, "EX", "60"});
        }
        return evicted() > before + 50;
      });
      set("maxmemory", "17mb");  // Nearly full, but nothing more is evicted.
    };

    context.workers.hold(context.every_kind(kLongestTtl));
    context.may_lose_locks(
        [&] { overflow(context.random.one_in(2) ? "allkeys-random" : "volatile-ttl"); });
    outlast_notice(context);

    LongLeases late = context.every_kind(kRenewedTtl);
    for (LongLease& lease : late) lease.may_be_refused = true;
    context.workers.hold(late);
    overflow("volatile-ttl");
    context.workers.wait_for_rivals();
    context.workers.release_long_leases();
    // Rivals get in again, and a holder from before the refusals may not have heard yet.
    context.may_lose_locks([&] { admin.call(remove_filling); });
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
                            [&] { step(context.random.up_to(2 * context.workload.ttl)); });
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

std::unique_ptr<Store> volatile_redis() {
  return std::make_unique<Standalone>(StandaloneOptions{.drops_keys = true});
}

std::unique_ptr<Store> durable_redis() {
  return std::make_unique<Standalone>(StandaloneOptions{.durable = true});
}

std::unique_ptr<Store> redis_with_stepping_clock() {
  return std::make_unique<SteppingClock>();
}

std::unique_ptr<Store> redlock() {
  return std::make_unique<Standalone>(StandaloneOptions{.servers = 5});
}

}  // namespace torture
