#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include <latchkey/client.hpp>

namespace contract {

/// What a store can do. For a feature that it lacks, the suite expects `unsupported`.
struct Features {
  bool fencing = false;
  bool groups = false;     ///< Resource::shared and Resource::permit.
  bool all = false;        ///< Resource::all with several names.
  bool values = false;     ///< fenced_get and fenced_set.
  bool replicas = false;   ///< LockOptions::replicas. The store under test has none to confirm.
  bool queue = false;      ///< Waiters are served in order of arrival, and `inspect` counts them.
  bool transfers = false;  ///< detach, adopt and downgrade.
  bool ages = false;       ///< `inspect` says for how long a lock has been held, or waited for.
  /// The server keeps a lease at least this long, however short the TTL.
  std::chrono::milliseconds shortest_lease = {};
  /// The server rounds a lease up, and what `inspect` says of it down, to a multiple of this.
  std::chrono::milliseconds lease_step = std::chrono::milliseconds{1};
  /// `inspect` names a holder by its `Lock::token()`, and not by something of the store's own.
  bool keeps_tokens = true;
  bool periods = true;  ///< run_once, whose marker must outlive its process.
  /// `remaining()` is cut to this, however long the TTL. It must be well over kLong.
  std::chrono::milliseconds longest_validity = std::chrono::milliseconds::max();
};

/// A private store, running once it is constructed. All tests in a process share one.
class Store {
 public:
  virtual ~Store() = default;

  virtual Features features() const = 0;
  virtual latchkey::Client client(latchkey::ClientOptions options) const = 0;
  /// Stops it from answering anything.
  virtual void freeze() = 0;
  /// Returns once it answers again.
  virtual void thaw() = 0;
  /// Drops the held lock at `key`, which is prefix + name, behind its holder's back.
  virtual void lose(const std::string& key) = 0;
  /// What it keeps under `prefix`, apart from what is meant to stay: fence counters and the records
  /// of a restart grace.
  virtual std::vector<std::string> contents(const std::string& prefix) = 0;
};

using StartStore = std::unique_ptr<Store> (*)();

template <class T>
std::unique_ptr<Store> start() {
  return std::make_unique<T>();
}

}  // namespace contract
