#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <memory>

#include <latchkey/client.hpp>
#include <latchkey/options.hpp>
#include <latchkey/string_view.hpp>

namespace latchkey::detail::memory {
struct State;
}

// Link latchkey::testing.
namespace latchkey::testing {

/// A store in this process's memory, for testing code that takes locks. It has every kind of lock
/// and every recipe, and its clients run the same code as those of a real store. No URL selects it.
///
/// It is a thread-safe handle: copies are the same store, and clients may outlive them. Its clock
/// runs in real time, and `advance` moves it further. A forked child doesn't share it.
class Store {
 public:
  /// Empty, and reachable.
  Store();
  /// The same store. Moving copies, as for Client.
  Store(const Store&) = default;
  /// Refers to the other store from now on.
  Store& operator=(const Store&) = default;
  /// The store lasts as long as any copy or client.
  ~Store() = default;

  /// Another client, as another process would have.
  [[nodiscard]] Client client(ClientOptions options = {}) const;

  /// Takes a lock from all of its holders, as if their leases had run out. `key` is the client's
  /// prefix and then the name. On return their `held()` is false and their `lost()` has fired; it
  /// waits for the callbacks for at most a client's timeout. False: nobody held it.
  bool lose(StringView key) const;  // NOLINT(modernize-use-nodiscard)

  /// Moves the clock of the store and of its clients forward, and returns without waiting that
  /// long. Leases, periods, cache entries and waits end in the order in which they would have, and
  /// watchdogs go on renewing. Losses have reached their holders on return, as with `lose`.
  ///
  /// Your own threads get no turn meanwhile: a waiter that is granted a lock still has it at the
  /// end, unless its lease runs out. Throws `invalid_argument` for a negative duration, or for one
  /// that brings the store's total to 50 years.
  void advance(std::chrono::milliseconds duration) const;

  /// While it is false, calls throw `unavailable` at once, renewals fail, and `release()` gives
  /// `unknown`. Those who already wait go on waiting. The store keeps its locks and values.
  void set_reachable(bool reachable) const;

  /// While it is true nothing is answered, as by a server that hangs. Calls block until it is false
  /// again, or throw `unavailable` after the client's timeout.
  void set_frozen(bool frozen) const;

  /// How many replicas confirm a write, for `LockOptions::replicas`. At first there are none.
  void set_replicas(int count) const;

 private:
  std::shared_ptr<detail::memory::State> state_;
};

}  // namespace latchkey::testing

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
