#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

#include "lock/simulation.hpp"

// Random workloads against the rules in World. LATCHKEY_SEEDS=5000 runs more seeds than usual, and
// LATCHKEY_FIRST_SEED=17 LATCHKEY_SEEDS=1 repeats one.
namespace sim {
namespace {

using namespace std::chrono_literals;

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

/// How calls ended, so that a workload that exercises nothing can't pass.
struct Outcomes {
  int granted = 0;
  int busy = 0;
  int cancelled = 0;
  int failed = 0;
  int lost = 0;
};

/// Three clients that contend for three keys.
class Workload {
 public:
  explicit Workload(std::uint64_t seed) : world{seed} {
    world.store.fast_by = world.chance(50) ? 10 : world.pick(-10, 10);
    for (int count = 0; count < 3; ++count) nodes_.push_back(&world.add_node());
  }

  /// Callers of every kind, who also cancel, extend, overstay and pause.
  void add_random_callers() {
    for (int count = 0; count < 18; ++count) {
      Node& node = any_node();
      node.after(world.span({}, 4s), [this, &node] { random_call(node); });
    }
    for (int count = world.pick(0, 4); count > 0; --count) {
      world.after(world.span({}, 5s), [this] { any_node().pause(world.span(1ms, 1200ms)); });
      Node& node = any_node();
      node.after(world.span({}, 5s), [&node] {
        node.engine().check_leases();
        node.engine().wake_all_waiters();
      });
    }
  }

  /// Callers who wait as long as it takes, and hold for up to several TTLs.
  void add_patient_callers() {
    for (int count = 0; count < 10; ++count) {
      Node& node = any_node();
      node.after(world.span({}, 1s), [this, &node] {
        Call& call = node.acquire(any_names(), 5min, {.ttl = 300ms, .watchdog = true});
        call.then = [this, &node, &call] {
          if (call.lease) node.after(world.span({}, 700ms), [&] { node.release(call); });
        };
      });
    }
  }

  /// Holders whose locks are deleted or broken, while their earlier requests are still on the way.
  void add_breaks() {
    world.faults = {.most_delay = 10ms, .lost_replies = 5, .late_requests = 30};
    for (int count = 0; count < 9; ++count) {
      Node& node = any_node();
      node.after(world.span({}, 4s), [this, &node] {
        Call& call = node.acquire(any_names(), 3s, {.ttl = 2s});
        call.then = [this, &node, &call] {
          if (!call.lease) return;
          const Duration keep_out = world.chance(50) ? Duration{} : world.span({}, 200ms);
          world.break_lock(call.request.keys.back(), keep_out);
          node.after(world.span({}, 1s), [&] { node.release(call); });
        };
      });
    }
  }

  void add_faults() {
    const auto some = [this](int most) { return world.chance(70) ? world.pick(0, most) : 0; };
    const Faults chosen{.least_delay = {},
                        .most_delay = world.chance(70) ? 10ms : 150ms,
                        .refused = some(20),
                        .lost_requests = some(15),
                        .lost_replies = some(15),
                        .late_requests = some(10),
                        .duplicates = some(10),
                        .lost_wakes = some(100),
                        .queues = world.chance(75),
                        .fails_silent_renewals = world.chance(50)};
    world.faults = chosen;
    if (world.chance(60)) return;
    world.after(world.span({}, 4s), [this, chosen] {
      (world.chance(50) ? world.faults.lost_requests : world.faults.lost_replies) = 100;
      world.after(world.span({}, 2s), [this, chosen] { world.faults = chosen; });
    });
  }

  void count_into(Outcomes& outcomes) const {
    for (const Node* node : nodes_) {
      for (const Call& call : node->calls) {
        outcomes.granted += call.granted ? 1 : 0;
        outcomes.lost += call.seen_lost ? 1 : 0;
        outcomes.busy += call.busy() ? 1 : 0;
        if (call.fault)
          ++(call.failed_with(latchkey::Errc::cancelled) ? outcomes.cancelled : outcomes.failed);
      }
    }
  }

  World world;

 private:
  Node& any_node() { return *nodes_.at(static_cast<std::size_t>(world.pick(0, 2))); }

  std::vector<std::string> any_names() {
    std::vector<std::string> names;
    for (int count = world.chance(60) ? 1 : world.pick(2, 4); count > 0; --count) {
      names.push_back(std::to_string(world.pick(1, 3)));
    }
    return names;
  }

  void random_call(Node& node) {
    latchkey::LockOptions options{.ttl = Millis{world.pick(30, 900)}, .watchdog = world.chance(50)};
    if (world.chance(30)) options.max_hold = Millis{world.pick(30, 1500)};
    const Millis first =
        options.max_hold > 0ms ? std::min(*options.ttl, options.max_hold) : *options.ttl;
    if (world.chance(30)) options.margin = first * world.pick(1, 70) / 100;
    const Duration wait = world.chance(25) ? Duration{} : world.span({}, 3s);

    Call& call = node.acquire(any_names(), wait, options);
    if (world.chance(25)) {
      node.after(world.span({}, world.chance(50) ? 20ms : 1s), [&] { node.cancel(call); });
    }
    call.then = [this, &node, &call] {
      if (call.lease) hold(node, call);
    };
  }

  void hold(Node& node, Call& call) {
    const Duration length = world.span({}, world.chance(50) ? 50ms : 1500ms);
    if (world.chance(70)) node.after(world.span({}, length / 4), [&call] { Node::watch(call); });
    for (int count = world.pick(0, 2); count > 0; --count) {
      node.after(world.span({}, length), [this, &call] { extend(call); });
    }
    node.after(length, [&] { node.release(call); });
  }

  void extend(Call& call) {
    const Millis ttl{world.pick(10, 2000)};
    const Time promised = world.now + ttl - detail::drift(ttl) - call.request.policy.margin;
    call.lease->renew(ttl, timeout, [this, &call, promised](detail::Result<bool> result) {
      const bool* kept = std::get_if<bool>(&result);
      if (kept == nullptr || !call.lease) return;
      world.require(*kept == call.lease->held(), "extend says whether the lease is held");
      if (!*kept || call.request.policy.max_hold != detail::forever) return;
      world.require(world.now + call.lease->remaining() >= promised, "extend gives what it says");
    });
  }

  std::vector<Node*> nodes_;
};

Outcomes check_seeds(std::uint64_t usual, const std::function<void(Workload&)>& prepare) {
  Outcomes outcomes;
  const std::uint64_t first = setting("LATCHKEY_FIRST_SEED", 1);
  const std::uint64_t end = first + setting("LATCHKEY_SEEDS", usual);
  for (std::uint64_t seed = first; seed < end && !testing::Test::HasFailure(); ++seed) {
    Workload workload{seed};
    prepare(workload);
    workload.world.run_out();
    for (const auto& [rule, time] : workload.world.broken) {
      ADD_FAILURE() << "seed " << seed << " broke this rule at " << time.count() << " ms: " << rule;
    }
    workload.count_into(outcomes);
  }
  return outcomes;
}

std::set<std::string> rules_broken_by(const std::function<void(World&)>& sabotage) {
  std::set<std::string> rules;
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    Workload workload{seed};
    workload.add_random_callers();
    sabotage(workload.world);
    workload.world.run_out();
    for (const auto& [rule, time] : workload.world.broken) rules.insert(rule);
  }
  return rules;
}

TEST(Properties, HoldThroughLossesDelaysPausesAndCancellations) {
  const Outcomes outcomes = check_seeds(100, [](Workload& workload) {
    workload.add_faults();
    workload.add_random_callers();
  });
  EXPECT_THAT((std::vector{outcomes.granted, outcomes.busy, outcomes.cancelled, outcomes.failed,
                           outcomes.lost}),
              testing::Each(testing::Gt(0)));
}

TEST(Properties, OnASoundNetworkEveryPatientCallerGetsItsKeysAndKeepsThem) {
  const Outcomes outcomes = check_seeds(20, [](Workload& workload) {
    World& world = workload.world;
    world.faults = {.most_delay = 10ms, .lost_wakes = world.chance(50) ? 0 : 30};
    workload.add_patient_callers();
  });
  EXPECT_GT(outcomes.granted, 0);
  EXPECT_EQ(outcomes.busy, 0);
  EXPECT_EQ(outcomes.failed, 0);
  EXPECT_EQ(outcomes.lost, 0);
}

TEST(Properties, ALateRequestNeverUndoesADeletionOrABreak) {
  int late_grants = 0;
  check_seeds(100, [&](Workload& workload) {
    workload.add_breaks();
    workload.world.run_for(1min);
    late_grants += workload.world.late_grants_after_breaks;
  });
  EXPECT_GT(late_grants, 0);
}

TEST(Properties, FailIfALockIsHeldUnderATokenThatALateRequestHas) {
  std::set<std::string> rules;
  for (std::uint64_t seed = 1; seed <= 100 && rules.empty(); ++seed) {
    Workload workload{seed};
    workload.add_breaks();
    workload.world.faults.keeps_tokens = true;
    workload.world.run_out();
    for (const auto& [rule, time] : workload.world.broken) rules.insert(rule);
  }
  EXPECT_THAT(rules, testing::Contains("a broken lock stays broken"));
}

TEST(Properties, FailOnAStoreThatBreaksItsLeases) {
  EXPECT_THAT(rules_broken_by([](World& world) { world.store.fast_by = 30; }),
              testing::Contains("held() claims no more than the store granted"));
  EXPECT_THAT(rules_broken_by([](World& world) { world.store.fast_by = 3000; }),
              testing::Contains("never two holders"));
}

TEST(Properties, FailOnAStoreThatIgnoresReleases) {
  EXPECT_THAT(rules_broken_by([](World& world) { world.faults.ignores_releases = true; }),
              testing::IsSupersetOf({"no key is left", "no queue entry is left"}));
}

}  // namespace
}  // namespace sim
