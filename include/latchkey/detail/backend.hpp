#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/fault.hpp>
#include <latchkey/detail/node_report.hpp>
#include <latchkey/detail/scan.hpp>
#include <latchkey/detail/system.hpp>
#include <latchkey/event.hpp>
#include <latchkey/lock_info.hpp>
#include <latchkey/resource.hpp>

namespace latchkey::detail {

/// For `Mode::replicas`: as many as the server has.
inline constexpr int every_replica = -1;

/// How a key is to be held.
struct Mode {
  Millis ttl{};  ///< The first lease's length.
  /// For `Lock::adopt`: the token whose hold this one is to take over. It gets the key no other
  /// way.
  std::shared_ptr<const std::string> predecessor = {};
  int permits = 0;
  int replicas = 0;  ///< That must confirm a grant or a renewal; or `every_replica`.
  Sharing sharing = Sharing::exclusive;
  bool fencing = false;
  bool marker = false;  ///< It will be left to expire, so nobody would hear of its eviction.
};

/// One token's interest in one key, from the first attempt to the release. Once a release has been
/// sent for a claim it is never acquired again, so a late release can't free a newer grant.
///
/// Each back end derives a type from it for its own state: see `Backend::make_claim`. The last
/// reference may be dropped on any thread, outside the loop.
struct Claim {
  std::string key;
  std::string token;
  std::string owner;
  [[no_unique_address]] Mode mode;  // The flags that follow fit in its padding.
  /// Set by the back end while the store may have something, such as a place in a queue, that a
  /// release must remove.
  bool needs_cleanup = false;
};
using ClaimPtr = std::shared_ptr<Claim>;

struct Attempt {
  bool wait = false;       ///< If busy, join or stay in the queue. Otherwise leave it.
  bool contended = false;  ///< An earlier attempt found it busy, and the caller is waiting.
  /// One of very many probes. It need only see whether the key is still someone else's, since a
  /// full one follows within 3 s.
  bool brief = false;
  bool first = false;  ///< It is this client's first waiter for the key, which asks unprompted.
  Duration margin{};   ///< `LockOptions::margin`, for a store whose limit may leave no room for it.
};

/// How often the first local waiter for a key asks again, unless the back end says otherwise.
inline constexpr Millis probe_interval{200};

struct Answer {
  bool granted = false;
  /// Not known yet: the store did a bounded part of the work, and the next request goes on.
  bool undecided = false;
  std::int64_t fence = 0;
  /// If granted: the store promises the lease only until then, should that be less than the TTL.
  Time limit = never;
  /// If busy: the claim is in a queue, and `Listener::wake` will say when its turn has come.
  bool queued = false;
  /// If busy: the back end has undone something, so the next attempt needs a new token. If granted:
  /// an earlier request may yet land, and set the key again after a loss. See `change_token`.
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

/// How long a store that ties locks to a session can vouch for one.
struct Validity {
  Time end{};     ///< The store keeps the key at least until then.
  Time expiry{};  ///< `end` with nothing taken off for drift.
};
using ValidityOf = std::function<Validity(const Claim&)>;

/// A fenced write. A copy that lands after the same writer's next one must change nothing.
struct Write {
  std::string key;
  std::string value;
  std::int64_t fence = 0;
  std::uint64_t sequence = 0;  ///< Rises with each of this client's writes.
};

using Value = std::optional<std::string>;

/// The size limit of `LockInfo::first_waiters`.
inline constexpr std::size_t max_named_waiters = 32;
/// The size limit of `LockInfo::holders`.
inline constexpr std::size_t max_listed_holders = 50'000;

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

/// What a back end may tell the layer above it.
class Listener {
 public:
  /// It may be this waiter's turn. Only a hint.
  virtual void wake(std::string_view token) = 0;
  /// The key is being released, so its first local waiter should ask. False: there is none.
  virtual bool wake_first_waiter(const std::string& /*key*/) { return false; }
  /// Hints may have been missed, and places in queues lost: all waiters should ask again.
  virtual void wake_all_waiters() = 0;
  /// The store had dropped this waiter from its queue, so it may have dropped those behind it too.
  virtual void waiter_was_dropped(std::string_view token) = 0;
  /// A connection was lost or the primary changed, so held locks may be gone.
  virtual void check_leases() = 0;
  /// The store's session has ended, and every held lock with it. `why` goes into the events.
  virtual void lose_leases(const std::string& why) = 0;
  /// The store's session has been renewed, so leases that it had cut short may last longer.
  virtual void update_leases(const ValidityOf& /*validity_of*/) {}
  virtual void report(Event event) = 0;
  /// Whether any call is under way, or any lock is held or awaited.
  [[nodiscard]] virtual bool in_use() const = 0;
  /// Brackets work of the back end's own, such as clean-up, that shutting down should wait for.
  virtual void begin_cleanup() {}
  virtual void end_cleanup() {}

 protected:
  ~Listener() = default;
};

/// A store, reduced to single requests. Deadlines, retries, renewal and clean-up live above it.
///
/// A request never blocks or throws. Its `done` is called exactly once, later and from the loop, at
/// the latest once the store has made no progress for the client's timeout; destroying the back end
/// drops it. Any request may be sent again after a fault, and an earlier copy may land at any time.
/// The const members are called from any thread, outside the loop.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// The store, for messages. No credentials.
  [[nodiscard]] virtual std::string address() const = 0;
  /// Throws `unsupported` or `invalid_argument` if the store can't hold `keys` keys in this way.
  virtual void validate(const Mode& mode, std::size_t keys) const = 0;
  /// Throws `invalid_argument` if a user may not have this key.
  virtual void validate_key(std::string_view key) const = 0;
  /// The key under which a recipe keeps state of this `kind` about `key`. Throws `unsupported` if
  /// the store can keep no such state.
  [[nodiscard]] virtual std::string side_key(std::string_view kind, std::string_view key) const = 0;
  /// That key first, and then where clients with longer prefixes would keep the same state.
  [[nodiscard]] virtual std::vector<std::string> possible_side_keys(std::string_view kind,
                                                                    std::string_view key) const {
    return {side_key(kind, key)};
  }
  /// As `side_key`, but the same for all clients, however they split `key` into prefix and name.
  [[nodiscard]] virtual std::string shared_side_key(std::string_view kind,
                                                    std::string_view key) const {
    return side_key(kind, key);
  }
  /// For locks that set no TTL. It may rise once the store has been reached, and never falls.
  [[nodiscard]] virtual Millis default_ttl() const { return std::chrono::seconds{30}; }
  /// The longest that an abandoned lease of `ttl` may keep others out.
  [[nodiscard]] virtual Millis longest_lease(Millis ttl) const { return ttl; }
  [[nodiscard]] virtual Capacity capacity() const { return {}; }
  /// Tells apart servers that fill up and fail independently, such as shards. Only in the loop.
  [[nodiscard]] virtual const void* server_of(const Claim& /*claim*/) const { return nullptr; }

  /// Adds the back end's own state. The requests below take only claims that were made here.
  [[nodiscard]] virtual ClaimPtr make_claim(Claim claim) const = 0;
  /// Grants the claim a lease of at least `mode.ttl` from now, also if it already holds the key.
  virtual void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) = 0;
  /// As `acquire`, but if `former` holds the key, the claim takes its place in one step. Only for a
  /// back end that grants with `Answer::needs_new_token`.
  virtual void change_token(const ClaimPtr& /*former*/, const ClaimPtr& claim, Attempt attempt,
                            Done<Answer> done) {
    acquire(claim, attempt, std::move(done));
  }
  /// Never shortens the lease.
  virtual void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) = 0;
  /// Takes the claim out of the key and the queue, and removes its placeholder if it was broken.
  /// False: it didn't hold the key.
  virtual void release(const ClaimPtr& claim, Done<bool> done) = 0;
  /// Releases someone else's hold, as `inspect` described it. False: it is no longer there.
  virtual void break_lock(const std::string& key, LockInfo::Kind kind,
                          const LockInfo::Holder& holder, Done<bool> done) = 0;
  /// The same, but others stay out until that holder's release, or until its lease would have
  /// ended. Meanwhile its checks and renewals fail, and `inspect` shows `placeholder`.
  virtual void replace_holder(const std::string& key, LockInfo::Kind kind,
                              const LockInfo::Holder& holder, const LockInfo::Holder& placeholder,
                              Done<bool> done) = 0;

  virtual void ping(Done<bool> done) = 0;
  virtual void inspect(const std::string& key, Done<LockInfo> done) = 0;
  /// Sends nothing yet. Callable from any thread.
  [[nodiscard]] virtual std::shared_ptr<Scan> scan(KeyFilter filter) = 0;
  /// Asks each of the store's servers about itself. One that fails is in the result, with its
  /// fault.
  virtual void describe(Done<NodeReports> done) = 0;

  /// Values kept beside the locks, for stores that have them.
  class Values {
   public:
    /// Throws `invalid_argument` if the store can't keep this fence exactly. Any thread.
    virtual void validate_fence(std::string_view name, std::int64_t fence) const = 0;
    /// Both fail with `stale_fence` if a higher fence has read or written the key.
    virtual void fenced_get(const std::string& key, std::int64_t fence, Done<Value> done) = 0;
    virtual void fenced_set(const Write& write, Done<bool> done) = 0;
    /// Reads a cache entry. A lock may have the same key, and its value is never the answer.
    virtual void get(const std::string& key, Done<Value> done) = 0;
    /// Stores the entry only while `holder`, a claim on a side key of `key`, holds its lock. A lock
    /// on `key` itself is left alone.
    virtual void set_if_held(const Claim& holder, const std::string& key, const std::string& value,
                             Millis ttl, Done<bool> done) = 0;
    /// In one step, deletes the entry and any exclusive hold on `lock_key`, its builder's lock. A
    /// lock on `key` itself is left alone.
    virtual void invalidate(const std::string& key, const std::string& lock_key,
                            Done<bool> done) = 0;

   protected:
    ~Values() = default;
  };
  /// Null if the store keeps none. Callable from any thread.
  virtual Values* values() { return nullptr; }

  /// For stores that can change a hold without freeing its key. Their `acquire` also honours
  /// `Mode::predecessor`.
  class Transfers {
   public:
    /// Makes an exclusive holder a reader, and answers with the readers' fence. Whether or not it
    /// ran, the claim can still be renewed and released.
    virtual void downgrade(const ClaimPtr& claim, Done<Answer> done) = 0;

   protected:
    ~Transfers() = default;
  };
  /// Null if the store can't. Callable from any thread.
  virtual Transfers* transfers() { return nullptr; }
};

}  // namespace latchkey::detail
