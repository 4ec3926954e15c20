#pragma once

#include <string>

#include <latchkey/detail/backend.hpp>

#include "redis/router.hpp"

namespace latchkey::detail::redis {

/// Fenced values and cache entries.
class RedisValues final : public Backend::Values {
 public:
  explicit RedisValues(Router& router) : router_{router} {}

  void validate_fence(std::string_view name, std::int64_t fence) const override;
  void fenced_get(const std::string& key, std::int64_t fence, Done<Value> done) override;
  void fenced_set(const Write& write, Done<bool> done) override;
  void get(const std::string& key, Done<Value> done) override;
  void set_if_held(const Claim& holder, const std::string& key, const std::string& value,
                   Millis ttl, Done<bool> done) override;

 private:
  Router& router_;
};

/// A call's `done` that passes faults on, and has `decode` turn a reply into a Result<T>.
template <class T, class Decode>
auto decoded(Done<T> done, Decode decode) {
  return [done = std::move(done), decode](const Response& response) {
    response.error ? done(response.error->fault) : done(decode(response.reply));
  };
}

/// For scripts that answer 1 or 0.
Result<bool> yes_or_no(Reply reply);

}  // namespace latchkey::detail::redis
