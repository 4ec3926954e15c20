#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <latchkey/detail/runtime.hpp>

#include "redis/backend.hpp"
#include "runtime/loop.hpp"

namespace latchkey::detail::redlock {

/// How long a node may stay silent before the others go on without it.
inline Duration straggle_limit(const ClientOptions& options) {
  return Duration{options.timeout} / 20;
}

/// One claim's standing on one node.
struct Seat {
  ClaimPtr claim;
  Millis longest{};       ///< The longest TTL ever sent.
  bool asking = false;    ///< An acquire is out.
  bool may_hold = false;  ///< The node may have the key for this claim, or get it yet.
  bool granted = false;   ///< Its last word was that it has.
  /// A release may land at any time from now on, so no later grant or renewal here can be counted.
  bool given_up = false;
  bool freed = false;  ///< A release found the key, or may have.
  int releases = 0;    ///< That are out, or wait for a retry.
  /// They take another connection, and would overtake the acquire that is out.
  std::vector<std::pair<Renewal, Done<bool>>> held_renewals = {};
};
using SeatPtr = std::shared_ptr<Seat>;

/// One node of a quorum: who it is, whether it keeps up, and the releases that it is owed. The
/// faults that it passes on name it.
class Member final : private Listener {
 public:
  /// `peers` includes this member.
  Member(Loop& loop, Listener& listener, const ClientOptions& options, const redis::Config& config,
         std::shared_ptr<CredentialsSource> credentials, const std::deque<Member>& peers);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() = default;

  [[nodiscard]] const Backend& backend() const { return backend_; }
  [[nodiscard]] const std::string& address() const { return address_; }
  /// Why it can't be part of this quorum, until it has shown otherwise.
  [[nodiscard]] const std::optional<Fault>& flaw() const { return flaw_; }
  /// It owes an answer, and has been silent for too long or failed last time.
  [[nodiscard]] bool stalled() const;

  /// One at a time for a seat. Never queues.
  void acquire(const SeatPtr& seat, Millis ttl, Done<bool> done);
  /// `done` may be called at once.
  void renew(const SeatPtr& seat, Renewal renewal, Done<bool> done);
  /// `done` hears of the first try, perhaps at once, and may be empty. The release then goes on
  /// until it succeeds or the key must have expired.
  void release(const SeatPtr& seat, Done<bool> done);

  void ping(Done<bool> done) { backend_.ping(watched(std::move(done))); }
  void inspect(const std::string& key, Done<LockInfo> done) {
    backend_.inspect(key, watched(std::move(done)));
  }
  void describe(Done<Facts> done) { backend_.describe(watched(std::move(done))); }

 private:
  struct Debt {
    SeatPtr seat;
    Time expiry;
    bool retried = false;
  };

  template <class T>
  Done<T> watched(Done<T> done) {
    if (outstanding_++ == 0) heard_at_ = loop_.now();
    return [this, done = std::move(done)](Result<T> result) {
      on_end(std::get_if<Fault>(&result));
      done(std::move(result));
    };
  }
  void on_end(Fault* fault);

  void pay(Debt debt, Done<bool> done);
  void retry_debts();
  void hold_shutdown(bool hold);

  redis::ConnectOptions connect_options(const redis::Config& config,
                                        std::shared_ptr<CredentialsSource> credentials);
  std::optional<Fault> verify_server(redis::Reply reply);
  void check_leases() override;
  void report(Event event) override;
  void wake(std::string_view /*token*/) override {}
  void wake_first_waiters() override {}
  void waiter_was_dropped(std::string_view /*token*/) override {}
  void lose_leases(const std::string& /*why*/) override { check_leases(); }
  [[nodiscard]] bool in_use() const override { return listener_.in_use(); }

  Loop& loop_;
  Listener& listener_;
  const ClientOptions& options_;
  const std::deque<Member>& peers_;
  redis::RedisBackend backend_;
  const std::string address_ = backend_.address();

  std::string run_id_;
  std::optional<Fault> flaw_;
  std::set<Event::Kind> warnings_;

  std::size_t outstanding_ = 0;
  Time heard_at_{};
  bool failing_ = false;

  std::deque<Debt> debts_;  // Releases that have failed.
  std::size_t paying_ = 0;  // Releases that are out.
  bool refusing_ = false;   // The last release failed.
  Backoff backoff_;
  Timer retry_timer_{loop_, [this] { retry_debts(); }};
  bool holds_shutdown_ = false;
  Timer shutdown_timer_{loop_, [this] { hold_shutdown(false); }};

  Time next_check_{};
  Timer check_timer_{loop_, [this] { check_leases(); }};
};

}  // namespace latchkey::detail::redlock
