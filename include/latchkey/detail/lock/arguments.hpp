#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/limits.hpp>
#include <latchkey/detail/lock/claim.hpp>
#include <latchkey/options.hpp>

// What a caller asks for, once it has been checked.
namespace latchkey::detail {

class Backend;

/// The fourth group of the tokens of a client that waits out the default restart grace, or a longer
/// one. A holder that finds such a token in its key during the grace knows that it is stale.
inline constexpr std::string_view grace_mark = "b10c";

/// A token for one acquisition.
std::string make_token(const ClientOptions& options);

struct LeasePolicy {
  Millis ttl{};
  Duration max_hold = forever;
  Duration margin{};
  bool watchdog = false;
  bool silent = false;  ///< Raises no events, because no user holds it.
  bool revocable =
      false;  ///< Others may take it away, so that is no loss: its event is `released`.
  bool long_lived = false;   ///< It is meant to be held, and waited for, without end.
  std::uint32_t thread = 0;  ///< The number of the thread that took it, if the call blocked.
  /// For a lock on a side key: the user's key, which events and messages name in its place.
  std::shared_ptr<const std::string> shown_key = {};

  [[nodiscard]] std::string_view shown(std::string_view key) const {
    return shown_key ? std::string_view{*shown_key} : key;
  }
};

struct AcquireArguments {
  std::vector<std::string> keys;  ///< Distinct and sorted, so that no two calls can deadlock.
  std::string owner;
  Mode mode;
  LeasePolicy policy;
  Duration wait{};
  bool default_ttl = false;  ///< The TTL is the store's default, which may have risen since.

  /// The key that events and messages name.
  [[nodiscard]] std::string_view shown_key() const { return policy.shown(keys.front()); }
};

inline std::string_view name_of(const ClientOptions& client, std::string_view key) {
  return key.substr(client.prefix.size());
}

// Each of these throws `invalid_argument` for what is past a limit.
ClientOptions validated(ClientOptions options);
/// `prefix + name`.
std::string key_for(const Backend& backend, const ClientOptions& client, std::string name);
/// `mode` brings the sharing and the permits.
AcquireArguments make_arguments(const Backend& backend, const ClientOptions& client,
                                std::vector<std::string> names, Mode mode, LockOptions options,
                                Duration wait);

}  // namespace latchkey::detail
