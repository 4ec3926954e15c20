#pragma once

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
#include <latchkey/fence.hpp>
#include <latchkey/lock.hpp>
#include <latchkey/options.hpp>

namespace latchkey {

struct SingleFlightOptions {
  /// The longest that a caller waits for other callers' builds. Its own build has no limit.
  std::chrono::milliseconds wait = std::chrono::seconds{30};
  /// For the Lock that is held while building. It is always renewed. The others take over from a
  /// dead builder after `ttl`, and from a hung one after `max_hold`.
  LockOptions lock = {.ttl = std::chrono::seconds{10}};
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

  /// Does nothing if the store no longer counts `builder` as the holder.
  void store(const Lock& builder, const std::string& value, Millis ttl) const {
    state_.ask<bool>("cannot store", key_, [&](Done<bool> done) {
      values_.set_if_held(LockAccess::claim(builder), key_, value, ttl, std::move(done));
    });
  }

  Lock become_builder(Duration wait) const { return acquire(request_, wait); }

  /// Waits as a reader, because readers are let in together. False if the wait ends first.
  [[nodiscard]] bool await_builder(Duration wait) const {
    // Short, because a reader that dies while it holds the lock delays the next build this long.
    const Millis ttl =
        std::min(request_.mode.ttl, std::max(state_.options().timeout, Millis{1000}));
    AcquireRequest request = request_;
    request.mode = {.sharing = Sharing::shared, .ttl = ttl};
    request.policy = {.ttl = ttl};
    return !acquire(std::move(request), wait).token().empty();
  }

 private:
  Lock acquire(AcquireRequest request, Duration wait) const {
    request.keys.front() = state_.backend().side_key("flight", key_);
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

}  // namespace detail

/// Returns the cache entry `name`, a plain string at `prefix + name`. If it is missing, one caller
/// anywhere runs `build` on its own thread and stores the result, of up to 16 MiB, for `ttl`; the
/// others wait, and return together. Empty if the wait runs out or `stop` fires first.
///
/// - If `build` throws, that passes through to its caller, nothing is stored, and another builds.
/// - A builder that has lost its lock gets its own value back, but the entry is left alone.
/// - Thread-safe. A hit is one request. Which caller builds is not specified.
/// - It is not reentrant: a `build` that asks for its own entry waits for itself.
///
/// Throws `unsupported` on a store that keeps no values.
template <class Build>
requires std::constructible_from<std::string, std::invoke_result_t<Build>>
[[nodiscard]] std::optional<std::string> single_flight(const Client& client, std::string_view name,
                                                       std::chrono::milliseconds ttl, Build&& build,
                                                       SingleFlightOptions options = {},
                                                       std::stop_token stop = {}) {
  detail::check_duration("the entry's TTL", name, ttl);
  const detail::Flight flight{client, name, std::move(options.lock), std::move(stop)};
  const detail::Time deadline = detail::Clock::now() + detail::clamped(options.wait);
  const auto left = [deadline] { return detail::clamped(deadline - detail::Clock::now()); };

  // After a failed build, the waiting readers take the lock and all miss again, so trying without a
  // wait could fail for ever. A queued writer stops further readers. It queues only briefly, so
  // that those who don't get to build become readers again and return together.
  constexpr detail::Duration queue_briefly = std::chrono::milliseconds{100};
  for (detail::Duration queue{};; queue = queue_briefly) {
    if (auto entry = flight.read()) return entry;
    if (const Lock builder = flight.become_builder(std::min(queue, left()))) {
      if (auto entry = flight.read()) return entry;
      std::string value{std::invoke(std::forward<Build>(build))};
      detail::check_value(name, value);
      flight.store(builder, value, ttl);
      return value;
    }
    if (left() == detail::Duration::zero() || !flight.await_builder(left())) return std::nullopt;
  }
}

}  // namespace latchkey
