// The restart and replica rules, with the library's machines, on a model of a primary and its
// replica under Sentinel.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <set>

#include "lock/link.hpp"
#include "redis/topology/replica_rule.hpp"
#include "redis/topology/restart_grace.hpp"

namespace sim::failover {
namespace {

using namespace std::chrono_literals;
using detail::Done;
using detail::Result;
using detail::redis::Incarnation;
using detail::redis::ReplicaRule;
using detail::redis::RestartGrace;

struct Entry {
  std::string value;
  Time end{};
};

struct Server {
  std::map<std::string, Entry> keys;
  Incarnation incarnation = 1;
  std::optional<Time> first_seen = {};
  bool up = true;
};

struct Deployment {
  std::array<Server, 2> servers{};
  std::size_t primary = 0;  ///< As the sentinels say.
  bool replicating = true;
  bool replica_online = true;     ///< As the primary believes.
  const Node* cut_off = nullptr;  ///< Together with server 0, from everything else.

  void write(std::size_t server, const std::string& key, const Entry& entry) {
    servers.at(server).keys[key] = entry;
    if (server == 0 && replicating) servers[1].keys[key] = entry;
  }

  void begin_incarnation(std::size_t server) {
    servers.at(server).incarnation = servers[0].incarnation + servers[1].incarnation;
    servers.at(server).first_seen.reset();
  }

  void promote() {
    replicating = false;
    primary = 1;
    begin_incarnation(1);
  }
};

class SentinelLink final : public Link {
 public:
  SentinelLink(World& world, Node& node, Deployment& deployment)
      : Link{world, node}, world_{world}, node_{node}, deployment_{deployment} {
    node.after(world.span({}, 250ms), [this] { poll(); });
  }

  [[nodiscard]] detail::ClaimPtr make_claim(detail::Claim claim) const override {
    return std::make_shared<Held>(Held{std::move(claim)});
  }

  void acquire(const detail::ClaimPtr& claim, detail::Attempt attempt, Done<Answer> done) override {
    with_grace<Answer>(done, [=, this] {
      if (const Time from = grace_.grants_from(); world_.now < from) {
        return node_.after({}, [=] { done(detail::Fault{.transient = true, .grace_end = from}); });
      }
      const auto run = [=, this](std::size_t server) {
        const std::string holder = holder_of(server, claim->key);
        return (holder.empty() || holder == claim->token) && set(server, *claim, claim->mode.ttl);
      };
      send<Answer>(run, done, [=, this](bool granted) {
        if (!granted) return done(Answer{.probe_after = attempt.wait ? 50ms : 0ms});
        confirm<Answer>(claim, claim->mode.ttl, {.granted = true}, done);
      });
    });
  }

  void renew(const detail::ClaimPtr& claim, detail::Renewal renewal,
             Done<detail::Renewed> done) override {
    const auto succeed = [=, this] {
      static_cast<Held&>(*claim).granted_by = incarnation_;
      if (renewal.check) return done(detail::Renewed{true});
      confirm<detail::Renewed>(claim, 2 * renewal.timeout, {true}, done);
    };
    const auto run = [=, this](std::size_t server) {
      return holder_of(server, claim->key) == claim->token && set(server, *claim, renewal.ttl);
    };
    send<detail::Renewed>(run, done, [=, this](bool held) {
      held ? succeed() : with_grace<detail::Renewed>(done, [=, this] {
        reclaim(claim, renewal, done, succeed);
      });
    });
  }

  void release(const detail::ClaimPtr& claim, Done<bool> done) override {
    static_cast<Held&>(*claim).released = true;
    const auto run = [=, this](std::size_t server) {
      const bool held = holder_of(server, claim->key) == claim->token;
      if (held) deployment_.write(server, claim->key, {});
      return held;
    };
    send<bool>(run, done, done);
  }

 private:
  struct Held : detail::Claim {
    Incarnation granted_by = 0;
    bool released = false;
  };

  void reclaim(const detail::ClaimPtr& claim, detail::Renewal renewal,
               const Done<detail::Renewed>& done, const std::function<void()>& succeed) {
    const auto allowed = [=, this] {
      const Held& held = static_cast<Held&>(*claim);
      return !held.released && world_.now < renewal.lease_end &&
             grace_.may_reclaim(held.granted_by, world_.now);
    };
    if (!allowed()) return done(detail::Renewed{});
    const auto run = [=, this, replace = grace_.marked_tokens_are_stale(world_.now)](auto server) {
      const std::string holder = holder_of(server, claim->key);
      const bool stale = replace && holder.find(detail::grace_mark) != std::string::npos;
      return (holder.empty() || stale) && set(server, *claim, renewal.ttl);
    };
    send<detail::Renewed>(
        run, done, [=](bool taken) { taken&& allowed() ? succeed() : done(detail::Renewed{}); });
  }

  template <class T>
  void with_grace(const Done<T>& done, const std::function<void()>& then) {
    const Incarnation present = deployment_.servers.at(target_).incarnation;
    if (grace_.knows(present)) return then();
    const auto passed = std::make_shared<Duration>();
    const auto run = [=, this](std::size_t server) {
      std::optional<Time>& first_seen = deployment_.servers.at(server).first_seen;
      first_seen = first_seen.value_or(world_.now);
      *passed = world_.now - *first_seen;
      return true;
    };
    send<T>(run, done, [=, this, asked = world_.now](bool) {
      grace_.learn(present, *passed, asked, world_.now);
      then();
    });
  }

  template <class T>
  void confirm(const detail::ClaimPtr& claim, Duration time, T success, const Done<T>& done) {
    static_cast<Held&>(*claim).granted_by = incarnation_;
    if (claim->mode.replicas == 0) return done(success);
    const int online = target_ == 0 && deployment_.replica_online ? 1 : 0;
    const int wanted = rule_.wanted(online, world_.now);
    const int count = deployment_.replicating ? wanted : 0;
    const Duration wait = count < wanted ? ReplicaRule::patience(timeout, time) : Duration{1ms};
    node_.after(wait, [=, this, server = target_, began = world_.now] {
      rule_.note_confirmed(count, online, world_.now);
      if (count > 0) return done(success);
      const Time since = rule_.vouch_since(claim->mode.ttl, world_.now,
                                           std::is_same_v<T, detail::Renewed> ? began : Time{});
      if (vouched_at_ < since) ask_sentinels();
      if (server != target_ || vouched_at_ < since) {
        return done(detail::outage("nobody vouches for the primary", true));
      }
      if (count < wanted) rule_.limit_to(count, world_.now);
      done(success);
    });
  }

  void ask_sentinels() {
    if (deployment_.cut_off == &node_) return;
    vouched_at_ = world_.now;
    if (std::exchange(target_, deployment_.primary) != target_) node_.engine().check_leases();
  }

  void poll() {
    ask_sentinels();
    if (world_.now < stop_) node_.after(250ms, [this] { poll(); });
  }

  [[nodiscard]] std::string holder_of(std::size_t server, const std::string& key) const {
    const Entry& entry = deployment_.servers.at(server).keys[key];
    return entry.end > world_.now ? entry.value : "";
  }

  bool set(std::size_t server, const detail::Claim& claim, Duration ttl) {
    const Entry& entry = deployment_.servers.at(server).keys[claim.key];
    const Time end = std::max(entry.value == claim.token ? entry.end : Time{}, world_.now + ttl);
    deployment_.write(server, claim.key, {claim.token, end});
    return true;
  }

  /// A restart or a change of primary breaks the connection that the request is on.
  template <class T>
  void send(const std::function<bool(std::size_t)>& run, const Done<T>& done,
            const std::function<void(bool)>& then) {
    const std::size_t server = target_;
    const Incarnation incarnation = deployment_.servers.at(server).incarnation;
    const auto connected = [=, this] {
      const Server& state = deployment_.servers.at(server);
      const bool apart =
          deployment_.cut_off != nullptr && (deployment_.cut_off == &node_) != (server == 0);
      return state.up && state.incarnation == incarnation && !apart && server == target_;
    };
    world_.after(world_.span({}, 15ms), [=, this] {
      const bool ran = connected();
      const bool answer = ran && run(server);
      node_.after(world_.span({}, 15ms), [=, this] {
        if (!ran || !connected()) return done(detail::outage("no connection", ran));
        incarnation_ = incarnation;
        then(answer);
      });
    });
  }

  World& world_;
  Node& node_;
  Deployment& deployment_;
  const Time stop_ = world_.now + 30s;
  std::size_t target_ = 0;
  Incarnation incarnation_ = 0;  // Of the last answer.
  Time vouched_at_{};
  RestartGrace grace_{detail::restart_grace_of(world_.client_options)};
  ReplicaRule rule_;
};

enum class Event {
  restart,
  restart_from_snapshot,
  crash,
  forced_failover,
  sick_replica,
  partition
};

void schedule(World& world, Deployment& deployment, const std::vector<Node*>& nodes, Event event) {
  const auto break_connections = [&nodes] {
    for (Node* node : nodes) node->after(1ms, [node] { node->engine().check_leases(); });
  };
  Server& first = deployment.servers[0];
  const Duration before = world.span(2s, 4s);
  const Duration at = before + world.span({}, 3s);
  const Duration outage = world.span({}, 1500ms);

  if (event == Event::restart || event == Event::restart_from_snapshot) {
    const auto snapshot = std::make_shared<std::map<std::string, Entry>>();
    if (event != Event::restart) world.after(before, [&, snapshot] { *snapshot = first.keys; });
    world.after(at, [&, break_connections] {
      first.up = false;
      break_connections();
    });
    return world.after(at + outage, [&, snapshot] {
      first.up = true;
      deployment.servers[1].keys = first.keys = *snapshot;
      deployment.begin_incarnation(0);
    });
  }

  world.after(event == Event::partition ? at : before, [&, online = world.chance(50)] {
    deployment.replicating = false;
    deployment.replica_online = online;
  });
  if (event == Event::sick_replica) return;
  world.after(at, [&, event, break_connections] {
    if (event == Event::partition) deployment.cut_off = nodes.front();
    first.up = event != Event::crash;
    break_connections();
  });
  world.after(at + outage, [&] { deployment.promote(); });
}

struct Tally {
  int granted = 0;
  int lost = 0;  ///< By clients that were not cut off.
  std::set<std::string> broken;
};

Tally run(Event event, const latchkey::ClientOptions& client = {},
          std::optional<int> replicas = {}) {
  Tally tally;
  for (std::uint64_t seed = 1; seed <= 25; ++seed) {
    Deployment deployment;
    World world{seed};
    world.client_options.restart_grace = client.restart_grace;
    world.make_link = [&](Node& node) {
      return std::make_unique<SentinelLink>(world, node, deployment);
    };
    const std::vector<Node*> nodes{&world.add_node(), &world.add_node(), &world.add_node()};
    for (std::size_t index = 0; index < 15; ++index) {
      Node& node = *nodes[index % nodes.size()];
      node.after(world.span({}, 6s), [&] {
        Call& call = node.acquire({std::to_string(world.pick(1, 3))}, 15s,
                                  {.ttl = 6s, .replicas = replicas});
        call.then = [&] {
          const Duration length = world.span({}, world.chance(70) ? 2s : 14s);
          if (call.lease) node.after(length, [&] { node.release(call); });
        };
      });
    }
    schedule(world, deployment, nodes, event);
    world.run_out();

    for (const auto& [rule, time] : world.broken) tally.broken.insert(rule);
    for (const Node* node : nodes) {
      for (const Call& call : node->calls) {
        tally.granted += call.granted ? 1 : 0;
        tally.lost += call.seen_lost && node != deployment.cut_off ? 1 : 0;
      }
    }
  }
  return tally;
}

class Failover : public testing::TestWithParam<Event> {};

TEST_P(Failover, CostsNoLockAndNeverGivesTwoHolders) {
  const Tally tally = run(GetParam());
  EXPECT_THAT(tally.broken, testing::IsEmpty());
  EXPECT_EQ(tally.lost, 0);
  EXPECT_GT(tally.granted, 100);
}

INSTANTIATE_TEST_SUITE_P(Events, Failover,
                         testing::Values(Event::restart, Event::restart_from_snapshot, Event::crash,
                                         Event::forced_failover, Event::sick_replica,
                                         Event::partition));

TEST(FailoverControl, WithoutTheGraceARestartOrACrashGivesTwoHolders) {
  for (const Event event : {Event::restart, Event::crash}) {
    EXPECT_THAT(run(event, {.restart_grace = 0s}).broken, testing::Contains("never two holders"));
  }
}

TEST(FailoverControl, WithoutConfirmationAPartitionGivesTwoHolders) {
  EXPECT_THAT(run(Event::partition, {}, 0).broken, testing::Contains("never two holders"));
}

}  // namespace
}  // namespace sim::failover
