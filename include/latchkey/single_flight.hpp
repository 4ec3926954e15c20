#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <chrono>
#include <concepts>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/recipes/flight.hpp>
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
  /// In place of throwing while the store is down or full, build without it and return the value.
  /// Every caller then builds, so the source must be able to bear that.
  bool build_in_outage = false;
};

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
[[nodiscard]] std::optional<std::string> single_flight(const Client& client, StringView name,
                                                       std::chrono::milliseconds ttl, Build&& build,
                                                       SingleFlightOptions options = {},
                                                       std::stop_token stop = {}) {
  detail::check_duration("the entry's TTL", name, ttl);
  const detail::Duration wait = detail::checked_wait(options.wait);
  detail::Flight flight{client, name, std::move(options.lock), stop};

  Lock builder;
  std::optional<std::string> value;
  const bool store_works = detail::try_store(options.build_in_outage,
                                             [&] { value = flight.read_or_become(builder, wait); });
  if (value || (store_works ? builder.empty() : stop.stop_requested())) return value;

  value.emplace(std::invoke(std::forward<Build>(build)));
  detail::check_value(name, *value);
  if (!builder.empty()) {
    detail::try_store(options.build_in_outage,
                      [&] { flight.store(std::move(builder), *value, ttl); });
  }
  return value;
}

/// Deletes the cache entry `name`, so that a call which starts afterwards gets a value whose build
/// also started afterwards. A build that is under way is not stored: only its own caller, and those
/// who called before it began, get its value. Call it after changing the source.
inline void single_flight_invalidate(const Client& client, StringView name) {
  detail::Flight{client, name, {}, {}}.invalidate();
}

}  // namespace latchkey

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
