#pragma once

#include <future>
#include <memory>
#include <string>

#include <latchkey/latchkey.hpp>
#include <latchkey/zookeeper.hpp>

#include "support/outcomes.hpp"
#include "support/zookeeper_ensemble.hpp"
#include "zookeeper/reply.hpp"

namespace zookeeper_test {

using namespace std::chrono_literals;
using latchkey::Client;
using latchkey::ClientOptions;
using latchkey::Lock;
using latchkey::ReleaseResult;
using support::kPatience;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
namespace zk = latchkey::detail::zookeeper;

/// A TTL that outlasts every test.
inline constexpr std::chrono::milliseconds kLong = 5min;
/// A session that outlasts every test, so that no expiry can stand in for a release.
inline constexpr const char* kLongSession = "?session_timeout=1h";

inline Client client_at(const std::string& url, ClientOptions options = {.timeout = kPatience}) {
  return latchkey::zookeeper::connect(url, std::move(options));
}

inline bool is_ready(const std::future<Lock>& lock) {
  return lock.wait_for(0s) == std::future_status::ready;
}

/// Waits for "job" on a thread of its own, and returns once `observer` sees it in the queue.
inline std::future<Lock> queue_up(const Client& client, const Client& observer) {
  const std::size_t before = latchkey::inspect(observer, "job").waiters;
  auto lock = std::async(std::launch::async, [client] {
    return Lock::try_acquire_for(client, "job", 2 * kPatience, {.ttl = kLong, .fencing = true});
  });
  support::wait_until("the waiter to queue",
                      [&] { return latchkey::inspect(observer, "job").waiters > before; });
  return lock;
}

/// A session for what latchkey never does.
class BareSession {
 public:
  explicit BareSession(int port) : socket_{support::connect_tcp(port)} {
    call(zk::requests::connect(5min, 0, {}));
  }

  zk::Reply call(const zk::Request& request) {
    support::send_all(socket_, request.frame(++xid_));
    for (std::string input, part; !(part = support::receive_some(socket_)).empty();) {
      std::string_view rest = input.append(part);
      if (const auto message = std::get<0>(zk::take_message(rest))) {
        return zk::decode(request.op, *message).value();
      }
    }
    throw std::runtime_error{"the server hung up"};
  }

  /// Makes a node that only "app", with the password "secret", may use.
  zk::Reply create_for_app(const std::string& path) {
    using namespace std::string_literals;
    zk::Request create = zk::requests::create(path, {}, zk::NodeKind::persistent);
    const std::string anyone = "\0\0\0\5world\0\0\0\6anyone"s;
    // The ACL's ID is the user, and the SHA-1 of "app:secret" in base 64.
    create.body.replace(create.body.find(anyone), anyone.size(),
                        "\0\0\0\6digest\0\0\0\40app:F6Y+U5gIoCbNNoLQExmvxRFeatA="s);
    return call(create);
  }

 private:
  support::Fd socket_;
  std::int32_t xid_ = 0;
};

/// All tests in a process share one server, and each has a chroot of its own.
class ZooKeeper : public testing::Test {
 protected:
  static const support::Certificates& certificates() {
    static const support::Certificates authority;
    return authority;
  }
  static support::ZooKeeperEnsemble& server() {
    static support::ZooKeeperEnsemble shared{{.tls = &certificates()}};
    return shared;
  }

  std::string url(const std::string& address, const std::string& query = kLongSession) const {
    return "zk://" + address + chroot + query;
  }
  std::vector<std::string> nodes() const { return server().ephemerals(chroot + '/'); }
  latchkey::LockInfo::Holder holder() const {
    return latchkey::inspect(rival, "job").holders.at(0);
  }
  bool is_free(const std::string& name = "job") const {
    return support::granted(Lock::try_acquire(rival, name));
  }

 private:
  static inline int tests_ = 0;

 protected:
  const std::string chroot = "/test" + std::to_string(++tests_);
  support::FaultProxy proxy{server().port()};
  const Client client = client_at(url(proxy.address()));
  const Client rival = client_at(url(server().address()));
};

}  // namespace zookeeper_test
