#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <latchkey/detail/base/fault.hpp>
#include <latchkey/detail/base/system.hpp>
#include <latchkey/detail/lock/claim.hpp>

// All that the lock needs of a store.
namespace latchkey::detail {

/// One try to get a key.
struct Attempt {
  bool wait = false;       ///< If busy, join or stay in the queue. Otherwise leave it.
  bool contended = false;  ///< An earlier attempt found it busy, and the caller is waiting.
  bool probe = false;      ///< Nothing has woken the waiter: it asks in case a message was lost.
  bool first = false;      ///< It is this client's first waiter for the key, the one that probes.
  Duration margin{};  ///< `LockOptions::margin`, for a store whose limit may leave no room for it.
  /// If this claim holds the key, the new one takes its place in one step. Set only after a grant
  /// with `Answer::needs_new_token`.
  ClaimPtr replaces = {};
};

/// How often the first local waiter for a key asks again, unless the back end says otherwise.
inline constexpr Millis probe_interval{200};

/// How often it asks if nothing can wake it.
inline constexpr Millis polling_interval{50};
/// `Answer::polling_round` without `ClientOptions::queue`. Other libraries poll every 100 ms.
inline constexpr Millis foreign_polling_round{110};

/// The store's answer to an Attempt.
struct Answer {
  bool granted = false;
  /// Not known yet: the store did a bounded part of the work, and the next request goes on.
  bool undecided = false;
  /// If granted: only until `limit`, so it must be renewed at once.
  bool provisional = false;
  std::int64_t fence = 0;
  /// If granted: the store promises the lease only until then, should that be less than the TTL.
  Time limit = never;
  /// If busy: the claim is in a queue, and `Listener::wake` will say when its turn has come.
  bool queued = false;
  /// An earlier request with this token may still reach the store, so no lock may be held under it.
  /// A late release would free the lock, and a late acquire would hide its loss.
  bool needs_new_token = false;
  /// When the first local waiter should ask again unprompted. Zero: this waiter, at once.
  Duration probe_after = probe_interval;
  /// If busy, and clients share no queue: a key that is free this long is seen by all who wait.
  Duration polling_round{};
};

struct Renewal {
  Millis ttl{};  ///< Last at least this long from now.
  /// Half of what the lease has left, or the client's timeout if that is less. The request should
  /// avoid any connection that has been silent for as long. It may fail then, but need not: after
  /// that half the caller sends a second request beside it.
  Duration timeout{};
  /// Only a check: `ttl` is what is left of the lease that was granted. A store that may have less
  /// left, because the key moved to a server with another clock, restores it.
  bool check = false;
  /// A routine check, which every held lock gets about once a second. It need only read whether the
  /// claim still has the key, and should cost the store as little as it can.
  bool routine = false;
  Time lease_end{};  ///< Until then the claim is the rightful holder, whatever the store says.
  Duration age{};    ///< How long the lock has been held, for a store that shows that to `inspect`.
};

struct Renewed {
  bool held = false;
  /// The store promises the lease only until then, even if it had promised more before.
  Time limit = never;
};

/// For `Mode::custom`: an acquire that does more in the same request. It never waits, and only the
/// store that made it knows what it does.
class CustomAcquire {
 public:
  virtual ~CustomAcquire() = default;

  /// As `Backend::acquire`.
  virtual void acquire(const ClaimPtr& claim, Done<Answer> done) = 0;
  /// The claim's release is about to be sent.
  virtual void before_release(const Claim& /*claim*/) {}

  /// It said busy without having tried, so the caller must go the ordinary way.
  std::atomic<bool> declined = false;
};

/// How much one client may ask of one server. The defaults suit Redis.
struct Capacity {
  /// Requests of one priority in flight, on a short link.
  std::size_t window = 512;
  /// The window grows by one for each of these in a round trip. Zero: it doesn't.
  Duration request_time = std::chrono::microseconds{10};
  /// The probes for all keys together come no closer than this, on average.
  Duration probe_spacing = std::chrono::microseconds{23};
  /// The same for the routine checks of all held keys.
  Duration check_spacing = std::chrono::microseconds{75};
};

/// A store's locks, reduced to single requests. Deadlines, retries, renewal and clean-up live above
/// it.
///
/// A request never blocks or throws. Its `done` is called exactly once, later and from the loop, at
/// the latest once the store has made no progress for the client's timeout; destroying the back end
/// drops it. Any request may be sent again after a fault, and an earlier copy may land at any time.
/// The const members are called from any thread, outside the loop.
class Backend {
 public:
  explicit Backend(std::string address, Capacity capacity = {})
      : address_{std::move(address)}, capacity_{capacity} {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// The store, for messages. No credentials.
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const Capacity& capacity() const { return capacity_; }

  /// Adds the back end's own state. The requests below take only claims that were made here.
  [[nodiscard]] virtual ClaimPtr make_claim(Claim claim) const = 0;
  /// Grants the claim a lease of at least `mode.ttl` from now, also if it already holds the key.
  virtual void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) = 0;
  /// Never shortens the lease.
  virtual void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) = 0;
  /// Takes the claim out of the key and the queue, and removes its placeholder if it was broken.
  /// False: it didn't hold the key.
  virtual void release(const ClaimPtr& claim, Done<bool> done) = 0;
  virtual void ping(Done<bool> done) = 0;

  // A store overrides these only where the default is wrong for it.

  /// Throws `unsupported` if the store can't hold `keys` keys in this way.
  virtual void validate(const Mode& /*mode*/, std::size_t /*keys*/) const {}
  /// Throws `invalid_argument` if the store can't have this key.
  virtual void validate_key(std::string_view /*key*/) const {}
  /// For locks that set no TTL. It may rise once the store has been reached, and never falls.
  [[nodiscard]] virtual Millis default_ttl() const { return std::chrono::seconds{30}; }
  /// Tells apart servers that fill up and fail independently, such as shards. Only in the loop.
  [[nodiscard]] virtual const void* server_of(const Claim& /*claim*/) const { return nullptr; }

 private:
  std::string address_;
  Capacity capacity_;
};

}  // namespace latchkey::detail
