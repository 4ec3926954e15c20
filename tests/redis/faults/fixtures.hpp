#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <utility>

#include <latchkey/latchkey.hpp>

#include "support/fault_proxy.hpp"
#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

namespace faults {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::Lock;
using latchkey::LockOptions;
using latchkey::ReleaseResult;
using latchkey::Resource;
using support::Fault;
using support::kPatience;
using Clock = std::chrono::steady_clock;
using Kind = latchkey::Event::Kind;

/// A TTL that outlasts every test, so that no expiry can stand in for a release.
inline constexpr std::chrono::milliseconds kLong = 5min;
/// A TTL for leases that must be renewed in time, also on a loaded machine.
inline constexpr std::chrono::milliseconds kRenewable = 1500ms;
/// The timeout of a client that must work at first, and is then meant to run into it.
inline constexpr std::chrono::milliseconds kHasty = 1s;
/// How far past its bound a loaded machine may push a call.
inline constexpr std::chrono::milliseconds kSlack = 900ms;

/// A server, and two clients that reach it directly. It starts no thread.
class Direct : public testing::Test {
 protected:
  Client connect(std::chrono::milliseconds timeout = kPatience) {
    return Client{server.url(), {.timeout = timeout, .on_event = events.sink()}};
  }
  bool exists(const std::string& key) const { return server.call({"EXISTS", key}) == 1; }
  std::chrono::milliseconds pttl(const std::string& key) const {
    return std::chrono::milliseconds{server.call({"PTTL", key}).integer};
  }

  support::RedisServer server;
  support::EventRecorder events;  ///< Those of every client but `rival`.
  const Client client = connect();
  const Client rival{server.url(), {.timeout = kPatience}};
};

/// The same, with a faulty way to the server beside the direct one.
class Proxied : public Direct {
 protected:
  /// It is connected and the scripts are loaded, so a fault strikes a request that would have run.
  Client through_proxy(std::chrono::milliseconds timeout = kPatience) {
    for (const Resource& resource : {Resource{"warm-up"}, Resource::shared("warm-up")}) {
      EXPECT_TRUE(Lock(rival, resource, {.fencing = true}).extend(kLong));
    }
    Client proxied{proxy.url(), {.timeout = timeout, .on_event = events.sink()}};
    proxied.ping();
    return proxied;
  }

  support::FaultProxy proxy{server.port()};
};

template <class Call>
auto in_background(Call call) {
  return std::async(std::launch::async, std::move(call));
}

/// Whether `condition` is false throughout `period`.
inline bool stays_false(const std::function<bool()>& condition,
                        std::chrono::milliseconds period = 100ms) {
  return !support::eventually(condition, period);
}

}  // namespace faults
