#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <memory>
#include <utility>

#include <latchkey/detail/client/client_state.hpp>
#include <latchkey/error.hpp>
#include <latchkey/health.hpp>
#include <latchkey/options.hpp>
#include <latchkey/resource.hpp>
#include <latchkey/string_view.hpp>

namespace latchkey {

/// A handle to one store: cheap to copy, thread-safe, and usable in a forked child. It connects on
/// first use, and concurrent calls share a connection. Make one and keep it.
///
/// Its first lock starts one background thread, which renews and checks all of its locks.
///
/// Destroying the last copy waits, for at most the timeout, for releases and callbacks that are
/// under way in the background.
class Client {
 public:
  /// Takes a `redis://`, `rediss://`, `unix://` or `redis+sentinel://` URL, or `host:port`. Throws
  /// `invalid_argument` for a bad URL or option, and does no network I/O.
  explicit Client(StringView url, ClientOptions options = {});
  /// Shares the connections. Moving copies, so that no Client is ever without a store.
  Client(const Client&) = default;
  /// Gives up this copy, as the destructor does, and shares the other's connections.
  Client& operator=(const Client&) = default;
  /// The last copy waits for work in the background, for at most the timeout.
  ~Client() = default;

  /// Throws unless a lock could be taken: the store answers, and is not full, read-only or
  /// evicting. For failing early at start-up.
  void ping() const { handle_->state->ping(); }

  /// How the last acquisition or ping ended, for a readiness probe; before the first,
  /// `unavailable`. No I/O, so it returns at once. To keep the answer current, the client pings in
  /// the background once a second, until nobody has asked for five minutes.
  [[nodiscard]] Health health() const { return handle_->state->health(); }

 private:
  friend struct detail::Access;

  /// Counts the Client's copies apart from its Locks, so that the last copy can drain.
  struct Handle {
    explicit Handle(std::shared_ptr<detail::ClientState> shared) : state{std::move(shared)} {}
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle() { state->drain(); }

    std::shared_ptr<detail::ClientState> state;
  };

  Client(ClientOptions options, detail::StoreFactory factory)
      : handle_{std::make_shared<const Handle>(
            std::make_shared<detail::ClientState>(std::move(options), std::move(factory)))} {}

  std::shared_ptr<const Handle> handle_;
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
