#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <latchkey/latchkey.hpp>

#include "support/gtest.hpp"
#include "support/outcomes.hpp"
#include "support/processes.hpp"
#include "support/redis_server.hpp"
#include "support/shared.hpp"

namespace recipes {

using namespace std::chrono_literals;
using namespace latchkey;
using support::fork_test;
using support::in_processes;
using support::Process;
using support::Shared;
using support::succeeds;
using support::wait_until;
using testing::HasSubstr;
using Kind = Event::Kind;

/// Renewed often enough that a loss is noticed soon, yet safe on a loaded machine.
inline const LockOptions brief{.ttl = 1500ms};

class WithRedis : public testing::Test {
 protected:
  explicit WithRedis(std::vector<std::string> arguments = {})
      : server{{.args = std::move(arguments)}} {}

  /// For tests that wait out an outage.
  Client impatient() { return Client{server.url(), {.timeout = 200ms, .on_event = log.sink()}}; }

  void await_waiters(const std::string& name, std::size_t count) const {
    wait_until("waiters", [&] { return inspect(client, name).waiters == count; });
  }

  support::RedisServer server;
  support::EventRecorder log;
  Client client{server.url(), {.timeout = 20s}};
};

inline void in_threads(int count, const std::function<void()>& body) {
  std::vector<std::jthread> threads(static_cast<std::size_t>(count));
  for (std::jthread& thread : threads) thread = std::jthread{body};
}

/// For a child that is going to be killed.
inline void hang() {
  std::this_thread::sleep_for(1h);
}

inline void await(const std::atomic<bool>& flag) {
  wait_until("a flag", [&flag] { return flag.load(); });
}

/// Loses updates unless its callers exclude each other.
inline void bump(std::atomic<int>& counter) {
  const int before = counter;
  std::this_thread::yield();
  counter = before + 1;
}

}  // namespace recipes
