#pragma once

#include <string>

#include <latchkey/detail/store/side_keys.hpp>
#include <latchkey/detail/store/values.hpp>

#include "redis/topology/router.hpp"

namespace latchkey::detail::redis {

/// Fenced values and cache entries.
class RedisValues final : public Values {
 public:
  RedisValues(const SideKeys& side_keys, Router& router) : side_keys_{side_keys}, router_{router} {}

  void fenced_get(const std::string& key, std::int64_t fence, Done<Value> done) override;
  void fenced_set(const Write& write, Done<bool> done) override;
  void get(const std::string& key, Done<Value> done) override;
  void look_again(const std::string& key, const BuildMark& since, bool builder,
                  Done<Lookup> done) override;
  void set_if_held(const Claim& holder, const BuildMark& mark, const std::string& key,
                   const std::string& value, Millis ttl, Done<bool> done) override;
  void invalidate(const std::string& key, const std::string& lock_key, Done<bool> done) override;

 private:
  void send(Command command, std::string_view key, std::function<void(const Response&)> done);

  [[nodiscard]] std::string side_key_of(const std::string& entry) const {
    return side_keys_.key("entry", entry);
  }

  const SideKeys& side_keys_;
  Router& router_;
};

}  // namespace latchkey::detail::redis
