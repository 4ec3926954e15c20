#pragma once

#include <string>

#include <latchkey/detail/backend.hpp>

#include "redis/router.hpp"

namespace latchkey::detail::redis {

/// Fenced values and cache entries.
class RedisValues final : public Backend::Values {
 public:
  RedisValues(const Backend& backend, Router& router) : backend_{backend}, router_{router} {}

  void validate_fence(std::string_view name, std::int64_t fence) const override;
  void fenced_get(const std::string& key, std::int64_t fence, Done<Value> done) override;
  void fenced_set(const Write& write, Done<bool> done) override;
  void get(const std::string& key, Done<Value> done) override;
  void set_if_held(const Claim& holder, const std::string& key, const std::string& value,
                   Millis ttl, Done<bool> done) override;
  void invalidate(const std::string& key, const std::string& lock_key, Done<bool> done) override;

 private:
  void send(Command command, std::string_view key, std::function<void(const Response&)> done);

  [[nodiscard]] std::string side_key_of(const std::string& entry) const {
    return backend_.side_key("entry", entry);
  }

  const Backend& backend_;
  Router& router_;
};

}  // namespace latchkey::detail::redis
