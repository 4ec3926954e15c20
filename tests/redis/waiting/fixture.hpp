#pragma once

#include <chrono>
#include <future>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/latchkey.hpp>

#include "support/fault_proxy.hpp"
#include "support/outcomes.hpp"
#include "support/redis_server.hpp"

namespace waiting {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::Lock;
using latchkey::LockOptions;
using latchkey::ReleaseResult;
using latchkey::Resource;
using support::kPatience;

/// Far longer than a test's patience, so that nothing passes by waiting out a lease.
inline const LockOptions lasting{.ttl = 1h};

/// Starts to wait for `resource`, as long as it takes. Not for calls that are meant to fail: TSan
/// can't see how libstdc++ counts references to an exception, and reports one that two threads
/// free.
inline std::future<Lock> ask(const Client& client, Resource resource, LockOptions options = lasting,
                             std::stop_token stop = {}) {
  std::promise<Lock> promise;
  std::future<Lock> future = promise.get_future();
  auto done = [promise = std::move(promise)](std::exception_ptr error, Lock lock) mutable {
    error ? promise.set_exception(std::move(error)) : promise.set_value(std::move(lock));
  };
  latchkey::async_acquire(client, std::move(resource), 1h, std::move(options), std::move(done),
                          std::move(stop));
  return future;
}

template <class T>
T outcome(std::future<T>& future) {
  if (future.wait_for(kPatience) != std::future_status::ready) {
    throw std::runtime_error{"the call did not end"};
  }
  return future.get();
}

template <class T>
T outcome(std::future<T>&& future) {
  return outcome(future);
}

template <class T>
bool pending(const std::future<T>& future) {
  return future.wait_for(0s) == std::future_status::timeout;
}

inline bool held(const Lock& lock) {
  return lock.held();
}

/// Counts the messages that tell a waiter of its turn, not those that follow with its fence.
class WakeUps {
 public:
  explicit WakeUps(const support::RedisServer& server) : listener_{server.connect()} {
    listener_.call({"PSUBSCRIBE", "latchkey:wake:*"});
  }

  int count() {
    for (auto message = listener_.call({"PING"}); message[0] != "pong";
         message = listener_.receive()) {
      if (message[3] != "" && message[3].text.find(' ') == std::string::npos) ++count_;
    }
    return count_;
  }

 private:
  support::RedisConnection listener_;
  int count_ = 0;
};

class OnRedis : public testing::Test {
 protected:
  /// A new client, with a timeout that a loaded machine can't reach. The fixture keeps a copy, so
  /// that its background releases end while the server still runs.
  Client connect(const std::string& url) {
    const std::lock_guard guard{mutex_};
    return clients_.emplace_back(url, latchkey::ClientOptions{.timeout = 20s});
  }
  Client connect() { return connect(server.url()); }

  /// Started on first use, because it has a thread and some tests fork.
  support::FaultProxy& proxy() { return proxy_ ? *proxy_ : proxy_.emplace(server.port()); }

  [[nodiscard]] std::size_t waiters(const std::string& name = "job") const {
    return latchkey::inspect(redis, name).waiters;
  }

  void wait_for_waiters(std::size_t count, const std::string& name = "job") const {
    support::wait_until("the queue's length", [&] { return waiters(name) == count; });
  }

  /// As `ask`, for the name "job". Returns once the waiter is in the queue.
  std::future<Lock> enqueue(const Client& client, Resource resource = "job",
                            LockOptions options = lasting, std::stop_token stop = {}) const {
    const std::size_t before = waiters();
    std::future<Lock> future =
        ask(client, std::move(resource), std::move(options), std::move(stop));
    wait_for_waiters(before + 1);
    return future;
  }

  /// A process that queues `count` waiters for `resource` and stays. Fork before starting threads.
  support::Process queue_elsewhere(const Resource& resource, std::size_t count) {
    const std::size_t before = waiters();
    support::Process child = support::fork_test([&] {
      const Client own = connect();
      for (std::size_t index = 1; index < count; ++index) ask(own, resource);
      const Lock lock{own, resource, lasting};
    });
    wait_for_waiters(before + count);
    return child;
  }

  void wait_for_subscribers(std::size_t count) const {
    support::wait_until("the subscribers", [&] {
      return server.call({"PUBSUB", "CHANNELS"}).elements.size() == count;
    });
  }

  support::RedisServer server;
  const Client redis{server.url(), {.timeout = 20s}};

 private:
  std::optional<support::FaultProxy> proxy_;
  std::mutex mutex_;
  std::vector<Client> clients_;
};

}  // namespace waiting
