#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/backend.hpp>
#include <latchkey/error.hpp>
#include <latchkey/options.hpp>

// What a caller asks for, and the limits that it must keep.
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

/// The fourth group of the tokens of a client that waits out the default restart grace, or a longer
/// one. A holder that finds such a token in its key during the grace knows that it is stale.
inline constexpr std::string_view grace_mark = "b10c";

/// A token for one acquisition.
std::string make_token(const ClientOptions& options);

/// How much of a lease is not counted on, because the server's clock may run faster than ours.
constexpr Duration drift(Duration ttl) {
  return ttl / 100 + Millis{2};
}

struct LeasePolicy {
  Millis ttl{};
  Duration max_hold = forever;
  Duration margin{};
  bool watchdog = false;
  bool silent = false;       ///< Raises no events, because no user holds it.
  std::uint32_t thread = 0;  ///< The number of the thread that took it, if the call blocked.
};

struct AcquireRequest {
  std::vector<std::string> keys;  ///< Distinct and sorted, so that no two requests can deadlock.
  std::string owner;
  Mode mode;
  LeasePolicy policy;
  Duration wait{};
  bool default_ttl = false;  ///< The TTL is the store's default, which may have risen since.
};

[[noreturn]] inline void reject(const std::string& why) {
  throw Error{Errc::invalid_argument, why};
}

/// Some would mean "for ever" by a negative wait, and others a deadline that has passed.
template <class Rep, class Period>
Duration checked_wait(std::chrono::duration<Rep, Period> wait) {
  if (wait < wait.zero()) reject("the wait is negative; give 0 not to wait");
  return clamped(wait);
}

inline std::string_view name_of(const ClientOptions& client, std::string_view key) {
  return key.substr(client.prefix.size());
}

// Each of these throws `invalid_argument` for what is past a limit.
ClientOptions validated(ClientOptions options);
void check_duration(std::string_view what, std::string_view name, Millis length);
void check_value(std::string_view name, std::string_view value);
/// `prefix + name`.
std::string key_for(const Backend& backend, const ClientOptions& client, std::string name);
/// `mode` brings the sharing and the permits.
AcquireRequest make_request(const Backend& backend, const ClientOptions& client,
                            std::vector<std::string> names, Mode mode, LockOptions options,
                            Duration wait);

}  // namespace latchkey::detail
