#pragma once

#include <algorithm>
#include <cstddef>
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
inline constexpr Millis min_ttl{10};
inline constexpr Millis max_ttl = std::chrono::hours{24 * 365};

/// How much of a lease is written off for the server's clock running faster than ours.
constexpr Duration drift(Duration ttl) {
  return ttl / 100 + Millis{2};
}

struct LeasePolicy {
  Millis ttl{};
  bool watchdog = false;
  Duration max_hold = forever;
  Duration margin{};
  bool silent = false;  ///< Raises no events, because no user holds it.
};

struct AcquireRequest {
  std::vector<std::string> keys;  ///< Distinct and sorted, so that no two orders can deadlock.
  std::string owner;
  Mode mode;
  LeasePolicy terms;
  Duration wait{};
};

[[noreturn]] inline void reject(const std::string& why) {
  throw Error{Errc::invalid_argument, why};
}

/// `prefix + name`, if that may be a key.
inline std::string key_for(const Backend& backend, const ClientOptions& client, std::string name) {
  if (name.empty() || name.size() > max_name_size) {
    reject("the name " + quote(name) + " has " + std::to_string(name.size()) +
           " bytes; it must have from 1 to 65536");
  }
  name.insert(0, client.prefix);
  backend.validate_key(name);
  return name;
}

inline void check_duration(std::string_view what, std::string_view name, Millis length) {
  if (length >= min_ttl && length <= max_ttl) return;
  reject(std::string{what} + " for " + quote(name) + " is " + std::to_string(length.count()) +
         " ms; it must be from 10 ms to 365 days");
}

inline void check_ttl(const ClientOptions& client, std::string_view name, Millis ttl) {
  check_duration("the TTL", name, ttl);
  if (client.restart_grace > Millis::zero() && ttl > client.restart_grace) {
    reject("the TTL for " + quote(name) + " is " + in_millis(ttl) +
           ", longer than restart_grace (" + in_millis(client.restart_grace) +
           "), so the lease could outlast the grace");
  }
}

inline void check_value(std::string_view name, std::string_view value) {
  if (value.size() <= max_value_size) return;
  reject("the value for " + quote(name) + " has " + std::to_string(value.size()) +
         " bytes; the limit is 16 MiB");
}

/// Checks a request against every limit. `mode` brings the sharing and the permits.
inline AcquireRequest make_request(const Backend& backend, const ClientOptions& client,
                                   std::vector<std::string> names, Mode mode, LockOptions options,
                                   Duration wait) {
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  if (names.empty() || names.size() > max_names) {
    reject("Resource::all has " + std::to_string(names.size()) + " names; it takes from 1 to 1024");
  }
  const std::string& name = names.front();
  const auto require = [&name](bool condition, const char* why) {
    if (!condition) reject("cannot lock " + quote(name) + ": " + why);
  };

  check_ttl(client, name, options.ttl);
  const bool capped = options.max_hold != Millis::zero();
  require(!capped || options.max_hold >= min_ttl, "max_hold must be 0 or at least 10 ms");
  mode.ttl = capped ? std::min(options.ttl, options.max_hold) : options.ttl;
  require(options.margin >= Millis::zero(), "margin is negative");
  require(clamped(options.margin) < mode.ttl - drift(mode.ttl),
          "margin leaves nothing of the lease; lower it, or raise ttl and max_hold");
  require(options.owner.size() <= max_name_size, "owner is longer than 64 KiB");
  require(options.replicas >= 0, "replicas is negative");
  require(mode.sharing != Sharing::permit || mode.permits > 0, "it needs at least 1 permit");
  if (mode.sharing == Sharing::permit && options.fencing) {
    throw Error{Errc::unsupported,
                "cannot fence a permit of " + quote(name) +
                    ": its holders overlap, so no order of fences separates them"};
  }
  mode.fencing = options.fencing;
  mode.replicas = options.replicas;

  for (std::string& each : names) each = key_for(backend, client, std::move(each));
  const LeasePolicy terms{options.ttl, options.watchdog,
                          capped ? clamped(options.max_hold) : forever, options.margin};
  return {std::move(names), std::move(options.owner), mode, terms, wait};
}

}  // namespace latchkey::detail
