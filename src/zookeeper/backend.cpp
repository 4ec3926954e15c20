#include "zookeeper/backend.hpp"

#include <latchkey/detail/store/side_keys.hpp>

#include <latchkey/detail/base/limits.hpp>
#include <latchkey/detail/store/placeholder.hpp>
#include "base/unless_failed.hpp"
#include "store/admin.hpp"
#include "zookeeper/breaking.hpp"
#include "zookeeper/inspect.hpp"
#include "zookeeper/locks.hpp"
#include "zookeeper/paths.hpp"

namespace latchkey::detail::zookeeper {
namespace {

/// Heartbeats wait behind other requests on the session's one connection.
constexpr Capacity session_capacity{.window = 64,
                                    .request_time = {},
                                    .probe_spacing = Millis{1},
                                    .check_spacing = std::chrono::microseconds{500}};

class ZooKeeperBackend final : public Backend, public Admin, public SideKeys {
 public:
  ZooKeeperBackend(Loop& loop, Listener& listener, const ClientOptions& options, Config config)
      : Backend{config.address(), session_capacity},
        Admin{loop},
        config_{std::move(config)},
        loop_{loop},
        locks_{loop, listener, config_, options} {}

  void validate(const Mode& mode, std::size_t /*keys*/) const override {
    if (mode.sharing != Sharing::exclusive) {
      throw Error{
          Errc::unsupported,
          "ZooKeeper locks can't be shared or have permits; use an exclusive lock, or Redis"};
    }
    if (mode.replicas > 0) {
      throw Error{
          Errc::unsupported,
          "ZooKeeper takes no replicas option; leave it 0, since a majority has every grant"};
    }
  }

  void validate_key(std::string_view key) const override {
    // It would be escaped, and so silently not be the lock that Curator has at that path.
    if (key.starts_with('/')) {
      reject("the name " + quote(key, Begins::anywhere) +
             " looks like a path; for the lock at /app/locks/job, " +
             "end the URL with /app/locks and use the name \"job\"");
    }
    if (Locks::session_bytes(path_of(key)) > max_session_bytes) {
      reject("the name " + quote(key, Begins::anywhere) +
             " is too long for ZooKeeper once it is escaped");
    }
  }

  [[nodiscard]] std::string key(std::string_view /*kind*/,
                                std::string_view /*key*/) const override {
    throw Error{Errc::unsupported,
                "ZooKeeper drops a lock with its holder's session, so it can't remember a period "
                "or a result; use Redis, or etcd for run_once"};
  }

  [[nodiscard]] ClaimPtr make_claim(Claim claim) const override {
    std::string path = path_of(claim.key);
    return std::make_shared<Contender>(std::move(claim), std::move(path));
  }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    locks_.acquire(claim, attempt, std::move(done));
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override {
    locks_.renew(claim, renewal, std::move(done));
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    locks_.release(claim, std::move(done));
  }

  void break_lock(const std::string& key, LockInfo::Kind /*kind*/, const LockInfo::Holder& holder,
                  Done<bool> done) override {
    remove_token(locks_.session(), path_of(key), std::string{unmarked_token(holder.token)},
                 std::move(done));
  }

  void replace_holder(const std::string& key, LockInfo::Kind /*kind*/,
                      const LockInfo::Holder& holder, const LockInfo::Holder& /*placeholder*/,
                      Done<bool> done) override {
    mark_token(locks_.session(), path_of(key), holder.token, std::move(done));
  }

  // A write, since a server that is cut off from the others still answers pings.
  void ping(Done<bool> done) override {
    const auto then = [](const Reply& reply, const Done<bool>& to) {
      reply.from_quorum ? to(true) : to(reply.fault("/"));
    };
    locks_.session().send(requests::empty_write(), unless_failed<Reply>(std::move(done), then));
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    inspect_lock(locks_.session(), path_of(key), std::move(done));
  }

  [[nodiscard]] std::shared_ptr<Scan> scan(KeyFilter filter) override {
    return make_scan(locks_.session(), config_.chroot, std::move(filter));
  }

  void describe(Done<NodeReports> done) override {
    loop_.defer([done = std::move(done)] {
      done(Fault{
          Errc::unsupported,
          "ZooKeeper doesn't show clients its settings; check that it has three or more servers, "
          "and that forceSync is on"});
    });
  }

 private:
  [[nodiscard]] std::string path_of(std::string_view key) const {
    return lock_path(config_.chroot, key);
  }

  const Config config_;
  Loop& loop_;
  Locks locks_;
};

}  // namespace

StoreFactory store_factory(Config config) {
  return
      [config = std::move(config)](Loop& loop, Listener& listener, const ClientOptions& options) {
        const auto store = std::make_shared<ZooKeeperBackend>(loop, listener, options, config);
        return Store{store, store, store};
      };
}

}  // namespace latchkey::detail::zookeeper
