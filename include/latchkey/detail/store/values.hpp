#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <latchkey/detail/base/fault.hpp>
#include <latchkey/detail/lock/claim.hpp>

namespace latchkey::detail {

using Value = std::optional<std::string>;

/// A fenced write. A copy that lands after the same writer's next one must change nothing.
struct Write {
  std::string key;
  std::string value;
  std::int64_t fence = 0;
  std::uint64_t sequence = 0;  ///< Rises with each of this client's writes.
};

inline Fault stale_fence(std::int64_t fence, std::int64_t stamp) {
  return {Errc::stale_fence, "fence " + std::to_string(fence) + " is below " +
                                 std::to_string(stamp) + ": the lock has had a later holder"};
}

/// A place in the order of one cache entry's builds. Builds are counted only while callers wait.
struct BuildMark {
  std::string series = {};  ///< Marks compare only within one. Empty: there is no count.
  std::int64_t builds = 0;  ///< How many of the series had begun.
};

/// What a caller that has missed a cache entry finds when it looks again.
struct Lookup {
  Value value = {};
  BuildMark mark = {};  ///< If there is no value.
};

/// How long the count of builds, and the value of an invalidated build, are kept.
inline constexpr Millis build_memory{60'000};

/// Fenced values and cache entries, kept beside the locks.
class Values {
 public:
  /// Both fail with `stale_fence` if a higher fence has read or written the key.
  virtual void fenced_get(const std::string& key, std::int64_t fence, Done<Value> done) = 0;
  virtual void fenced_set(const Write& write, Done<bool> done) = 0;

  /// Reads a cache entry. A lock may have the same key, and its value is never the answer.
  virtual void get(const std::string& key, Done<Value> done) = 0;
  /// Gives the entry; or else the value of an invalidated build that began after `since`; or else a
  /// mark. A builder's mark counts its own build. A waiter's is `since` if that still compares.
  virtual void look_again(const std::string& key, const BuildMark& since, bool builder,
                          Done<Lookup> done) = 0;
  /// Stores the entry only while `holder`, a claim on a side key of `key`, holds its lock.
  /// Otherwise it keeps the value for `look_again`, under the builder's `mark`. A lock on `key`
  /// itself is left alone.
  virtual void set_if_held(const Claim& holder, const BuildMark& mark, const std::string& key,
                           const std::string& value, Millis ttl, Done<bool> done) = 0;
  /// In one step, deletes the entry and any exclusive hold on `lock_key`, its builder's lock. A
  /// lock on `key` itself is left alone.
  virtual void invalidate(const std::string& key, const std::string& lock_key, Done<bool> done) = 0;

 protected:
  ~Values() = default;
};

}  // namespace latchkey::detail
