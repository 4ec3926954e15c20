#pragma once

#include <latchkey/detail/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <algorithm>
#include <chrono>
#include <concepts>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/access.hpp>
#include <latchkey/detail/outage.hpp>
#include <latchkey/fence.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/options.hpp>

namespace latchkey {

/// Options for `single_flight`.
struct SingleFlightOptions {
  /// The longest that a caller waits for other callers' builds. Its own build has no limit.
  std::chrono::milliseconds wait = std::chrono::seconds{30};
  /// For the Lock that is held while building. It is always renewed. The others take over from a
  /// dead builder after `ttl`, and from a hung one after `max_hold`.
  LockOptions lock = {.ttl = std::chrono::seconds{10}};
  /// In place of throwing `unavailable` or `not_replicated`, build without the store and return the
  /// value. Every caller then builds, so the source must be able to bear that.
  bool build_in_outage = false;
};

namespace detail {

/// One caller's requests about one cache entry, and about the lock on a side key that guards it.
class Flight {
 public:
  Flight(const Client& client, std::string_view name, LockOptions options, std::stop_token stop)
      : client_{client},
        state_{*Access::state(client)},
        values_{values_of(state_)},
        stop_{std::move(stop)} {
    options.watchdog = true;
    request_ = Access::request(client, name, std::move(options), {});
    key_ = request_.keys.front();
  }

  [[nodiscard]] Value read() const {
    return state_.ask<Value>("cannot read", key_,
                             [this](Done<Value> done) { values_.get(key_, std::move(done)); });
  }

  /// Does nothing if the store no longer counts `builder` as the holder, so a loss does no harm.
  void store(const Lock& builder, const std::string& value, Millis ttl) const {
    LockAccess::note_asked(builder);
    state_.ask<bool>("cannot store", key_, [&](Done<bool> done) {
      values_.set_if_held(LockAccess::claim(builder), key_, value, ttl, std::move(done));
    });
  }

  void invalidate() const {
    const std::string lock = lock_key();
    state_.ask<bool>("cannot invalidate", key_,
                     [&](Done<bool> done) { values_.invalidate(key_, lock, std::move(done)); });
  }

  /// Waits until the entry is there, or `builder` holds the right to build it. Neither, if the wait
  /// ends first.
  [[nodiscard]] Value read_or_become(Lock& builder, Duration wait) const {
    const Time deadline = Clock::now() + wait;
    const auto left = [deadline] { return clamped(deadline - Clock::now()); };

    // After a failed build, the waiting readers take the lock and all miss again, so trying without
    // a wait could fail for ever. A queued writer stops further readers. It queues only briefly, so
    // that those who don't get to build become readers again and return together.
    constexpr Duration queue_briefly = Millis{100};
    for (Duration queue{};; queue = queue_briefly) {
      if (Value entry = read()) return entry;
      if (Lock lock = acquire(request_, std::min(queue, left()))) {
        builder = std::move(lock);
        return read();
      }
      if (left() == Duration::zero() || !await_builder(left())) return std::nullopt;
    }
  }

 private:
  [[nodiscard]] std::string lock_key() const { return state_.backend().side_key("flight", key_); }

  /// Waits as a reader, because readers are let in together. False if the wait ends first.
  [[nodiscard]] bool await_builder(Duration wait) const {
    // Short, because a reader that dies while it holds the lock delays the next build this long.
    const Millis ttl =
        std::min(request_.mode.ttl, std::max(timeout_of(state_.options()), Millis{1000}));
    AcquireRequest request = request_;
    request.mode = {.ttl = ttl, .sharing = Sharing::shared};
    request.policy = {.ttl = ttl};
    request.default_ttl = false;
    return acquire(std::move(request), wait).release() != ReleaseResult::not_held;
  }

  Lock acquire(AcquireRequest request, Duration wait) const {
    request.keys.front() = lock_key();
    request.wait = wait;
    return LockAccess::acquire(client_, std::move(request), stop_, false);
  }

  const Client& client_;
  ClientState& state_;
  Backend::Values& values_;
  std::stop_token stop_;
  AcquireRequest request_;
  std::string key_;
};

/// False if `request` met an outage, and that is tolerated.
template <class Request>
bool try_store(bool tolerate_outage, const Request& request) {
  if (tolerate_outage) return unless_outage(request);
  request();
  return true;
}

}  // namespace detail

/// Returns the cache entry `name`, a plain string at `prefix + name`. If it is missing, one caller
/// anywhere runs `build` on its own thread and stores the result, of up to 16 MiB, for `ttl`; the
/// others wait, and return together. Empty if the wait runs out or `stop` fires first.
///
/// - If `build` throws, that passes through to its caller, nothing is stored, and another builds.
/// - A builder that has lost its lock gets its own value back, but the entry is left alone.
/// - A Lock on `name` is neither read nor overwritten, but a Lock waits while the entry exists.
/// - Thread-safe. A hit is one request. Which caller builds is not specified.
/// - It is not reentrant: a `build` that asks for its own entry waits for itself.
///
/// Throws `unsupported` on a store that keeps no values.
template <class Build>
requires std::constructible_from<std::string, std::invoke_result_t<Build>>
[[nodiscard]] std::optional<std::string> single_flight(const Client& client,
                                                       detail::StringView name,
                                                       std::chrono::milliseconds ttl, Build&& build,
                                                       SingleFlightOptions options = {},
                                                       std::stop_token stop = {}) {
  detail::check_duration("the entry's TTL", name, ttl);
  const detail::Duration wait = detail::checked_wait(options.wait);
  const detail::Flight flight{client, name, std::move(options.lock), stop};

  Lock builder;
  std::optional<std::string> value;
  const bool store_works = detail::try_store(options.build_in_outage,
                                             [&] { value = flight.read_or_become(builder, wait); });
  if (value || (store_works ? builder.empty() : stop.stop_requested())) return value;

  value.emplace(std::invoke(std::forward<Build>(build)));
  detail::check_value(name, *value);
  if (!builder.empty()) {
    detail::try_store(options.build_in_outage, [&] { flight.store(builder, *value, ttl); });
  }
  return value;
}

/// Deletes the cache entry `name`, so that a call which starts afterwards gets a value whose build
/// also started afterwards. A build that is under way loses its lock, with a `lost` event: its own
/// caller still gets its value, but that is not stored. Call it after changing the source.
inline void single_flight_invalidate(const Client& client, detail::StringView name) {
  detail::Flight{client, name, {}, {}}.invalidate();
}

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
