#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/fault.hpp>
#include <latchkey/detail/system.hpp>
#include <latchkey/event.hpp>
#include <latchkey/lock_info.hpp>
#include <latchkey/resource.hpp>

namespace latchkey::detail {

/// How a key is to be held.
struct Mode {
  Sharing sharing = Sharing::exclusive;
  int permits = 0;
  bool fencing = false;
  int replicas = 0;
  Millis ttl{};  ///< The first lease's length.
};

/// One token's interest in one key, from the first attempt to the release. Once a release has been
/// sent for a claim it is never acquired again, so a late release can't free a newer grant.
struct Claim {
  std::string key;
  std::string value;  ///< The token, then a space and the owner if there is one.
  Mode mode;

  // The back end keeps the rest.
  bool enlisted = false;    ///< The store may hold something for it, which a release must remove.
  std::int64_t ticket = 0;  ///< Its place in the order of arrival; 0: none yet.
  std::shared_ptr<void> state = {};  ///< May be destroyed on any thread, outside the loop.

  [[nodiscard]] std::string_view token() const {
    return std::string_view{value}.substr(0, value.find(' '));
  }
};
using ClaimPtr = std::shared_ptr<Claim>;

struct Attempt {
  bool first = false;      ///< Nothing has been sent for this claim yet.
  bool wait = false;       ///< If busy, join or stay in the queue. Otherwise leave it.
  bool contended = false;  ///< An earlier attempt found it busy, and the caller is waiting.
};

/// How often the first local waiter for a key asks again, unless the back end says otherwise.
inline constexpr Millis probe_interval{200};

struct Answer {
  bool granted = false;
  std::int64_t fence = 0;
  /// If granted: the store promises the lease only until then, should that be less than the TTL.
  Time limit = never;
  /// If busy: the claim is in a queue, and `Listener::wake` will say when its turn has come.
  bool queued = false;
  /// The claim had dropped out of the queue, so this client's other waiters may have too.
  bool rejoined = false;
  /// If busy: the back end has undone something, so the next attempt needs a new token.
  bool spent = false;
  /// When the first local waiter should ask again unprompted. Zero: this waiter, at once.
  Duration probe_after = probe_interval;
};

struct Renewal {
  Millis ttl{};         ///< Last at least this long from now. Zero only asks whether it is held.
  Duration patience{};  ///< Fail after this long without progress, to leave time for a retry.
};

/// A fenced write. A copy that lands after the same writer's next one must change nothing.
struct Write {
  std::string key;
  std::string value;
  std::int64_t fence = 0;
  std::uint64_t sequence = 0;  ///< Rises with each of this client's writes.
};

using Value = std::optional<std::string>;
using Facts = std::map<std::string, std::string, std::less<>>;

/// What a back end may tell the layer above it.
class Listener {
 public:
  /// It may be this waiter's turn. Only a hint.
  virtual void wake(std::string_view token) = 0;
  /// Hints may have been missed: the first waiter for each key should ask again.
  virtual void wake_first_waiters() = 0;
  /// A connection was lost or the primary changed, so held locks may be gone.
  virtual void check_leases() = 0;
  virtual void report(Event event) = 0;
  /// Brackets clean-up that the back end does on its own, which shutting down then waits for.
  virtual void begin_loose_end() {}
  virtual void end_loose_end() {}
  /// For a back end that is one node of a quorum: judges what each new connection's server says of
  /// itself, before the connection carries anything. A fault drops the connection.
  virtual std::optional<Fault> vet(const Result<Facts>& /*facts*/) { return std::nullopt; }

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
  virtual void admit(const Mode& mode, std::size_t keys) const = 0;
  /// The key under which a recipe keeps state of this `kind` about `key`.
  [[nodiscard]] virtual std::string side_key(std::string_view kind, std::string_view key) const = 0;
  /// The longest that an abandoned lease of `ttl` may keep others out.
  [[nodiscard]] virtual Millis longest_lease(Millis ttl) const { return ttl; }

  /// Grants the claim a lease of at least `mode.ttl` from now, also if it already holds the key.
  virtual void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) = 0;
  /// False: the claim doesn't hold the key. Never shortens the lease.
  virtual void renew(const ClaimPtr& claim, Renewal renewal, Done<bool> done) = 0;
  /// Takes the claim out of the key and the queue. False: it didn't hold the key. The claim may
  /// also be made from what `inspect` said of a holder, to break its lock.
  virtual void release(const ClaimPtr& claim, Done<bool> done) = 0;

  virtual void ping(Done<bool> done) = 0;
  virtual void inspect(const std::string& key, Done<LockInfo> done) = 0;
  /// What the server says about itself, in its own field names.
  virtual void describe(Done<Facts> done) = 0;

  /// Values kept beside the locks, for stores that have them.
  class Values {
   public:
    /// Both fail with `stale_fence` if a higher fence has read or written the key.
    virtual void fenced_get(const std::string& key, std::int64_t fence, Done<Value> done) = 0;
    virtual void fenced_set(const Write& write, Done<bool> done) = 0;
    virtual void get(const std::string& key, Done<Value> done) = 0;
    /// Stores the value only while `holder`, a claim on a side key of `key`, holds its lock.
    virtual void set_if_held(const Claim& holder, const std::string& key, const std::string& value,
                             Millis ttl, Done<bool> done) = 0;

   protected:
    ~Values() = default;
  };
  /// Null if the store keeps none. Callable from any thread.
  virtual Values* values() { return nullptr; }
};

}  // namespace latchkey::detail
