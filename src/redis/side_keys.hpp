#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <latchkey/detail/store/side_keys.hpp>

#include "redis/wire/keys.hpp"

namespace latchkey::detail::redis {

/// Each side key is in the same Cluster slot as the key that it is about.
class RedisSideKeys final : public SideKeys {
 public:
  explicit RedisSideKeys(std::string prefix) : prefix_{std::move(prefix)} {}

  [[nodiscard]] std::string key(std::string_view kind, std::string_view key) const override {
    return side_key(prefix_, slot_of(key), kind, key);
  }

  [[nodiscard]] std::string key_with_prefix(std::string_view kind, std::string_view key,
                                            std::size_t prefix_size) const override {
    return side_key(key.substr(0, prefix_size), slot_of(key), kind, key);
  }

  [[nodiscard]] std::vector<std::string> possible_keys(std::string_view kind,
                                                       std::string_view key) const override {
    std::vector<std::string> keys;
    for (const std::string_view prefix : possible_prefixes(key, prefix_.size())) {
      keys.push_back(side_key(prefix, slot_of(key), kind, key));
    }
    return keys;
  }

  [[nodiscard]] std::string shared_key(std::string_view kind, std::string_view key) const override {
    return side_key(std::string{key} + ':', slot_of(key), kind);
  }

 private:
  std::string prefix_;
};

}  // namespace latchkey::detail::redis
