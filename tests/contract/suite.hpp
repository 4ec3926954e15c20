#pragma once

#include <chrono>
#include <cstddef>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include <latchkey/latchkey.hpp>

#include "contract/store.hpp"
#include "support/outcomes.hpp"

// What a Lock promises on every store. A store's test program implements Store, and then says:
//
//   using contract::Contract;
//   INSTANTIATE_TEST_SUITE_P(Redis, Contract, testing::Values(&contract::start<RedisStore>));
namespace contract {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::ClientOptions;
using latchkey::Lock;
using latchkey::LockInfo;
using latchkey::LockOptions;
using latchkey::ReleaseResult;
using latchkey::Resource;
using support::kPatience;
using Clock = std::chrono::steady_clock;
using Kind = latchkey::Event::Kind;

/// A TTL for leases that are meant to run out. No test needs one to last.
inline constexpr std::chrono::milliseconds kBrief = 400ms;
/// A TTL for leases that must be renewed in time, also on a loaded machine.
inline constexpr std::chrono::milliseconds kRenewable = 1200ms;
/// A TTL that outlasts every test, so that no expiry can stand in for a release.
inline constexpr std::chrono::milliseconds kLong = 5min;
/// The timeout of a client that is meant to run into it.
inline constexpr std::chrono::milliseconds kHasty = 1s;

class Contract : public testing::TestWithParam<StartStore> {
 public:
  static void TearDownTestSuite() { running_.reset(); }

 protected:
  Contract();
  ~Contract() override { thaw(); }

  /// A client under this test's prefix.
  Client connect(ClientOptions options = {.timeout = kPatience}) const;
  void freeze();
  void thaw();
  void lose(const std::string& name) { store_.lose(prefix_ + name); }
  /// Waits until neither the store nor these clients have anything of this test's.
  void expect_nothing_left(const std::vector<Client>& clients) const;

  /// Whether the rival gets it without waiting. It is released again.
  bool is_free(Resource resource) const;
  /// Waits for it on a thread of its own, and if the store has a queue, returns once it is in it.
  std::future<Lock> wait_for(const std::string& name, Resource resource,
                             std::stop_token stop = {}) const;
  /// A time by which the store has dropped a lease of `ttl` that nobody renewed.
  std::chrono::milliseconds past(std::chrono::milliseconds ttl) const;

 private:
  static inline std::unique_ptr<Store> running_;
  static inline int tests_ = 0;

  Store& store_;
  std::string prefix_;
  bool frozen_ = false;

 protected:
  const Features features;
  support::EventRecorder events;  ///< Those of `client`.
  const Client client;
  const Client rival;
};

}  // namespace contract
