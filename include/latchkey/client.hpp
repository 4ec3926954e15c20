#pragma once

#include <latchkey/detail/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <memory>
#include <string_view>
#include <utility>

#include <latchkey/detail/runtime.hpp>
#include <latchkey/detail/string_view.hpp>
#include <latchkey/error.hpp>
#include <latchkey/options.hpp>
#include <latchkey/resource.hpp>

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
  explicit Client(std::string_view url, ClientOptions options = {});
  /// Also throws that for a null pointer, such as `getenv` returns.
  explicit Client(const char* url, ClientOptions options = {})
      : Client{detail::StringView{url}, std::move(options)} {}

  /// Shares the connections. Moving copies, so that no Client is ever without a store.
  Client(const Client&) = default;
  /// Gives up this copy, as the destructor does, and shares the other's connections.
  Client& operator=(const Client&) = default;
  /// The last copy waits for work in the background, for at most the timeout.
  ~Client() = default;

  /// Throws unless the store answers. For failing early at start-up.
  void ping() const {
    detail::Backend& backend = handle_->state->backend();
    const auto result = handle_->state->try_ask<bool>(
        [&backend](detail::Done<bool> done) { backend.ping(std::move(done)); });
    if (const auto* fault = std::get_if<detail::Fault>(&result)) {
      throw Error{fault->code, "cannot use " + backend.address(), fault->cause};
    }
  }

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

  Client(ClientOptions options, detail::BackendFactory factory)
      : handle_{std::make_shared<const Handle>(
            std::make_shared<detail::ClientState>(std::move(options), std::move(factory)))} {}

  std::shared_ptr<const Handle> handle_;
};

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
