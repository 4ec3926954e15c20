#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "loop/loop.hpp"
#include "redis/admin/scan.hpp"
#include "redis/store.hpp"

namespace latchkey::detail::redlock {

/// How long a node may stay silent before the others go on without it.
inline Duration slow_node_limit(const ClientOptions& options) {
  return Duration{timeout_of(options)} / 20;
}

/// What one node has of a claim.
struct NodeClaim {
  ClaimPtr claim;
  Millis longest{};        ///< The longest TTL ever sent.
  bool acquiring = false;  ///< An acquire is out.
  bool may_hold = false;   ///< The node may have the key for this claim, or get it yet.
  bool in_doubt = false;   ///< An acquire went unanswered, and may land at any time.
  bool granted = false;    ///< Its last answer said that it has the key.
  /// A release may land at any time from now on, so no later grant or renewal here can be counted.
  bool released = false;
  bool freed = false;  ///< A release found the key, or may have.
  int releases = 0;    ///< How many are in flight, or wait for a retry.
  /// Renewals that wait for the acquire in flight, which they would overtake on their own
  /// connection.
  std::vector<std::pair<Renewal, Done<bool>>> deferred_renewals = {};
};
using NodeClaimPtr = std::shared_ptr<NodeClaim>;

/// One node of a quorum: its identity, whether it answers in time, and the releases that have yet
/// to reach it. Each fault that it passes on starts with its address.
class QuorumNode final : private Listener {
 public:
  /// `peers` includes this node.
  QuorumNode(Loop& loop, Listener& listener, const ClientOptions& options,
             const redis::Config& config, std::shared_ptr<CredentialsSource> credentials,
             const std::deque<QuorumNode>& peers);
  QuorumNode(const QuorumNode&) = delete;
  QuorumNode& operator=(const QuorumNode&) = delete;
  ~QuorumNode() = default;

  [[nodiscard]] const Backend& backend() const { return store_.backend; }
  [[nodiscard]] const std::string& address() const { return address_; }
  /// Why it can't be part of this quorum. Cleared when it works again, or is merely down.
  [[nodiscard]] const std::optional<Fault>& misconfiguration() const { return misconfiguration_; }
  /// A request is in flight, and the node has been silent for too long or failed last time.
  [[nodiscard]] bool stalled() const;

  /// One at a time for a part. Never queues. `former` may be null, and is as `Attempt::replaces`.
  void acquire(const NodeClaimPtr& part, Millis ttl, const ClaimPtr& former, Done<bool> done);
  /// `done` may be called at once.
  void renew(const NodeClaimPtr& part, Renewal renewal, Done<bool> done);
  /// `done` hears of the first try, perhaps at once, and may be empty. The release then goes on
  /// until it succeeds or the key must have expired.
  void release(const NodeClaimPtr& part, Done<bool> done);

  void ping(Done<bool> done) { store_.backend.ping(tracked(std::move(done))); }
  void inspect(const std::string& key, Done<LockInfo> done) {
    store_.admin.inspect(key, tracked(std::move(done)));
  }
  void replace_holder(const std::string& key, const LockInfo::Holder& holder,
                      const LockInfo::Holder& placeholder, Done<bool> done) {
    store_.admin.replace_holder(key, LockInfo::Kind::exclusive, holder, placeholder,
                                tracked(std::move(done)));
  }
  [[nodiscard]] std::shared_ptr<Scan> scan(KeyFilter filter) {
    return store_.admin.scan(std::move(filter));
  }
  void next(Scan& scan, Done<Scan::Step> done) { scan.next(tracked(std::move(done))); }
  void locks_among(std::vector<std::string> keys, Done<std::vector<std::string>> done) {
    redis::locks_among(store_.router, std::move(keys), tracked(std::move(done)));
  }
  /// Its fault doesn't start with the address, since a report has that beside it.
  void describe(Done<NodeReports> done) { store_.admin.describe(std::move(done)); }
  [[nodiscard]] Denials denials() const { return store_.admin.denials(); }

 private:
  struct PendingRelease {
    NodeClaimPtr part;
    Time expiry;
    bool retried = false;
  };

  template <class T>
  Done<T> tracked(Done<T> done) {
    if (outstanding_++ == 0) heard_at_ = loop_.now();
    return [this, done = std::move(done)](Result<T> result) {
      on_end(std::get_if<Fault>(&result));
      done(std::move(result));
    };
  }
  void on_end(Fault* fault);

  void send_release(PendingRelease pending, Done<bool> done);
  void retry_releases();
  void hold_shutdown(bool hold);

  redis::ConnectOptions connect_options(const redis::Config& config,
                                        std::shared_ptr<CredentialsSource> credentials);
  std::optional<Fault> verify_server(redis::Reply reply);
  void check_leases() override;
  void report(Event event) override;
  void wake(std::string_view /*token*/) override {}
  void wake_all_waiters() override {}
  void waiter_was_dropped(std::string_view /*token*/) override {}
  void lose_leases(const std::string& /*why*/) override { check_leases(); }
  [[nodiscard]] bool in_use() const override { return listener_.in_use(); }

  Loop& loop_;
  Listener& listener_;
  const ClientOptions& options_;
  const std::deque<QuorumNode>& peers_;
  redis::RedisStore store_;
  const std::string address_ = store_.backend.address();

  std::string run_id_;
  std::optional<Fault> misconfiguration_;
  std::set<Event::Kind> warnings_;

  std::size_t outstanding_ = 0;
  Time heard_at_{};
  bool failing_ = false;

  std::deque<PendingRelease> failed_releases_;
  std::size_t releases_in_flight_ = 0;
  bool last_release_failed_ = false;
  Backoff backoff_;
  Timer retry_timer_{loop_, [this] { retry_releases(); }};
  bool holds_shutdown_ = false;
  Timer shutdown_timer_{loop_, [this] { hold_shutdown(false); }};

  Time next_check_{};
  Timer check_timer_{loop_, [this] { check_leases(); }};
};

}  // namespace latchkey::detail::redlock
