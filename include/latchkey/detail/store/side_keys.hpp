#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/limits.hpp>

namespace latchkey::detail {

/// Where recipes keep their own locks, beside a user's key. Callable from any thread.
class SideKeys {
 public:
  virtual ~SideKeys() = default;

  /// The key for state of this `kind` about `key`. Throws `unsupported` if the store can keep none.
  [[nodiscard]] virtual std::string key(std::string_view kind, std::string_view key) const {
    return std::string{key}.append(":").append(side_key_mark).append(kind).append("}");
  }
  /// The same key for a client whose prefix is the first `prefix_size` bytes of `key`.
  [[nodiscard]] virtual std::string key_with_prefix(std::string_view kind, std::string_view key,
                                                    std::size_t /*prefix_size*/) const {
    return this->key(kind, key);
  }
  /// `key` first, and then where clients with longer prefixes would keep the same state.
  [[nodiscard]] virtual std::vector<std::string> possible_keys(std::string_view kind,
                                                               std::string_view key) const {
    return {this->key(kind, key)};
  }
  /// As `key`, but the same for all clients, however they split `key` into prefix and name.
  [[nodiscard]] virtual std::string shared_key(std::string_view kind, std::string_view key) const {
    return this->key(kind, key);
  }
  /// The longest that a key lasts when it is left to expire after `ttl`.
  [[nodiscard]] virtual Millis longest_life(Millis ttl) const { return ttl; }
};

}  // namespace latchkey::detail
