#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lock/simulation.hpp"

namespace sim {

using namespace std::chrono_literals;
using latchkey::Errc;
using Kind = latchkey::Event::Kind;

/// Two simulated clients of one store. A request takes 1 ms each way unless a test says otherwise,
/// and World checks its rules throughout.
class Machine : public testing::Test {
 protected:
  void TearDown() override {
    world.faults = {};
    for (Node* each : {&node, &rival}) {
      for (Call& call : each->calls) each->cancel(call);
      for (Call& call : each->calls) {
        if (call.lease) each->release(call);
      }
    }
    world.run_out();
    EXPECT_THAT(world.broken, testing::IsEmpty());
  }

  Call& take(Node& who, std::vector<std::string> names, latchkey::LockOptions options = {}) {
    Call& call = who.acquire(std::move(names), {}, std::move(options));
    world.run_for(2ms);
    if (!call.lease) throw std::logic_error{"the keys were not free"};
    return call;
  }

  void erase_behind_its_back(const std::string& key, Duration then_run = 2ms, bool check = true) {
    world.store.erase(key);
    if (check) node.engine().check_leases();
    // No client can know of this before the store says so.
    world.run_for(then_run);
    world.broken.erase("held() claims no more than the store granted");
  }

  [[nodiscard]] std::vector<Kind> event_kinds() const {
    std::vector<Kind> kinds;
    kinds.reserve(node.events.size());
    for (const auto& event : node.events) kinds.push_back(event.kind);
    return kinds;
  }

  World world;
  Node& node = world.add_node();
  Node& rival = world.add_node();
};

}  // namespace sim
