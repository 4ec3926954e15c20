#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <latchkey/event.hpp>

// These two settings of libstdc++ change the layout of its containers and strings. Every way to
// make a Client takes ClientOptions, so with this tag a program that was built with other settings
// than the library fails to link, where it would otherwise crash.
#if defined(_GLIBCXX_DEBUG) && !_GLIBCXX_USE_CXX11_ABI
#define LATCHKEY_DETAIL_ABI_TAG [[gnu::abi_tag("GLIBCXX_DEBUG", "GLIBCXX_USE_CXX11_ABI_0")]]
#elif defined(_GLIBCXX_DEBUG)
#define LATCHKEY_DETAIL_ABI_TAG [[gnu::abi_tag("GLIBCXX_DEBUG")]]
#elif defined(__GLIBCXX__) && !_GLIBCXX_USE_CXX11_ABI
#define LATCHKEY_DETAIL_ABI_TAG [[gnu::abi_tag("GLIBCXX_USE_CXX11_ABI_0")]]
#else
#define LATCHKEY_DETAIL_ABI_TAG
#endif

// Option structs grow at the end only, and every field has an initialiser, so designated
// initialisers keep compiling.
namespace latchkey {

/// What `ClientOptions::credentials` returns.
struct Credentials {
  std::string username = {};  ///< Empty: the default user.
  std::string password = {};  ///< Or a token that serves as one.
};

/// For URLs with a TLS scheme. Setting any of these with a plain scheme is an error.
struct TlsOptions {
  std::string ca_file = {};      ///< PEM authorities to trust; empty: the system's.
  std::string cert_file = {};    ///< PEM client certificate chain.
  std::string key_file = {};     ///< Its key; empty: it is in `cert_file`.
  std::string server_name = {};  ///< Name to send (SNI) and to verify; empty: each server's host.
  bool verify = true;            ///< Check the certificate and the name.

  /// Compares every field.
  bool operator==(const TlsOptions&) const = default;
};

/// Options for a Client, of any store.
struct LATCHKEY_DETAIL_ABI_TAG ClientOptions {
  /// Put before every name to make its key.
  std::string prefix = {};
  /// Bounds one operation, with resolving, connecting and retries. A wait comes on top, and so does
  /// a server's `restart_grace`. Unset: the URL's, or 2 s.
  std::optional<std::chrono::milliseconds> timeout = {};
  /// Runs on calling threads and on library threads, perhaps on several at once. It may call the
  /// library. Exceptions that leave it are dropped. Without it, a loss that the holder never asked
  /// about is one line on standard error.
  std::function<void(const Event&)> on_event = {};
  /// How long a blocking call polls for a reply before it sleeps. Trades CPU for latency.
  std::chrono::nanoseconds spin = {};
  /// Asked before each new connection, on a library thread. Replaces the URL's user and password.
  /// The client keeps one object and never overlaps its calls, so it may keep state. Connections
  /// that open at the same moment share one call.
  std::function<Credentials()> credentials = {};
  /// For a URL with a TLS scheme.
  TlsOptions tls = {};
  /// For this long after a Redis has restarted or been promoted, holders take their locks back and
  /// other calls wait. Give all contenders the same one. Unset: the URL's, or 1 s; 0: no grace.
  std::optional<std::chrono::milliseconds> restart_grace = {};
  /// Raise `Event::Kind::long_hold` for a lock that is still held after this long; 0: never.
  std::chrono::milliseconds long_hold = {};
  /// For etcd and ZooKeeper: added to every fence, so that fences go on rising after a move there.
  std::int64_t fence_base = 0;
  /// Grant locks on a Redis that is evicting keys, and so may evict them too.
  bool allow_eviction = false;
  /// Wait in the store's queue. False: poll, so that other libraries which poll the same keys get
  /// turns too. etcd and ZooKeeper throw `unsupported` for false; Redlock always polls.
  bool queue = true;

  /// A Lock's destructor sends the release and doesn't wait for the reply, which saves one of a
  /// lock's two round trips. Other clients may then find the lock busy for that long after its
  /// scope has ended; this client's own calls wait for the release. `release()` still waits, and so
  /// does the process's exit, for up to `timeout`.
  bool background_release = false;
};

/// Options for one acquisition.
struct LockOptions {
  /// The length of the lease, from 10 ms to 365 days: how long a dead holder keeps the lock. It is
  /// no limit on waiting. Unset: 30 s, or 60 s on a Redis that can fail over.
  std::optional<std::chrono::milliseconds> ttl = {};
  /// Renew every ttl/3 while the Lock lives. False: the lease ends after `ttl`.
  bool watchdog = true;
  /// Give the grant a number that rises with each holder: `Lock::fence()`.
  bool fencing = false;
  /// The lease never runs past this, whatever renews it; 0: no cap.
  std::chrono::milliseconds max_hold = {};
  /// Treat the lease as over this much early, to leave time for stopping.
  std::chrono::milliseconds margin = {};
  /// Shown to whoever inspects the lock. At most 64 KiB.
  std::string owner = {};
  /// A grant or renewal counts only once this many replicas have it. Unset: all that are online,
  /// apart from those that have stopped answering.
  std::optional<int> replicas = {};
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
