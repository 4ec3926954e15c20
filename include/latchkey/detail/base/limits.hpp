#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include <latchkey/detail/base/system.hpp>
#include <latchkey/detail/base/text.hpp>
#include <latchkey/error.hpp>
#include <latchkey/options.hpp>

// The library's limits and defaults, and the checks that throw `invalid_argument` past them.
namespace latchkey::detail {

inline constexpr std::size_t max_name_size = std::size_t{64} * 1024;
inline constexpr std::size_t max_value_size = std::size_t{16} * 1024 * 1024;
inline constexpr std::size_t max_names = 1024;
/// Acquisitions of one client that have begun, and whose results have not been delivered.
inline constexpr std::size_t max_calls = 2'000'000;
inline constexpr Millis min_ttl{10};
inline constexpr Millis max_ttl = std::chrono::hours{24 * 365};
inline constexpr Millis default_timeout{2000};
inline constexpr Millis default_restart_grace{1000};

inline Millis timeout_of(const ClientOptions& options) {
  return options.timeout.value_or(default_timeout);
}

inline Millis restart_grace_of(const ClientOptions& options) {
  return options.restart_grace.value_or(default_restart_grace);
}

/// How much of a lease is not counted on, because the server's clock may run faster than ours.
constexpr Duration drift(Duration ttl) {
  return ttl / 100 + Millis{2};
}

[[noreturn]] inline void reject(const std::string& why) {
  throw Error{Errc::invalid_argument, why};
}

/// Some would mean "for ever" by a negative wait, and others a deadline that has passed.
template <class Rep, class Period>
Duration checked_wait(std::chrono::duration<Rep, Period> wait) {
  if (wait < wait.zero()) reject("the wait is negative; give 0 not to wait");
  return clamped(wait);
}

inline void check_duration(std::string_view what, std::string_view name, Millis length) {
  if (length >= min_ttl && length <= max_ttl) return;
  reject(std::string{what} + " for " + quote(name) + " is " + std::to_string(length.count()) +
         " ms; it must be from 10 ms to 365 days");
}

inline void check_value(std::string_view name, std::string_view value) {
  if (value.size() <= max_value_size) return;
  reject("the value for " + quote(name) + " has " + std::to_string(value.size()) +
         " bytes; the limit is 16 MiB");
}

/// Stores keep keys of their own, called side keys, beside the users' keys. Each contains this
/// mark, which no user's key may.
inline constexpr std::string_view side_key_mark = "latchkey:{";

/// `what` is "key" or "prefix".
inline void reject_if_reserved(std::string_view what, std::string_view text) {
  if (text.find(side_key_mark) == std::string_view::npos) return;
  reject("the " + std::string{what} + ' ' + quote(text, Begins::anywhere) +
         " contains \"latchkey:{\", which marks the library's own keys");
}

}  // namespace latchkey::detail
