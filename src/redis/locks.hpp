#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/backend.hpp>

#include "redis/router.hpp"

namespace latchkey::detail::redis {

/// The requests that take, renew and release a lock, as `Backend` describes them. Where the server
/// refuses a lock's queue, it does without.
class RedisLocks {
 public:
  RedisLocks(Loop& loop, Listener& listener, const ClientOptions& options, Router& router)
      : loop_{loop}, listener_{listener}, options_{options}, router_{router} {}

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done);
  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done);
  void release(const ClaimPtr& claim, Done<bool> done);

 private:
  void run_acquire(const ClaimPtr& claim, Attempt attempt, bool with_queue, Done<Answer> done);
  void run_release(const ClaimPtr& claim, bool with_queue, Done<bool> done);
  template <class T>
  void confirm(const Response& response, const Mode& mode, Millis ttl, T success,
               const Done<T>& done);
  [[nodiscard]] std::string entry_of(const Claim& claim) const;

  [[nodiscard]] bool may_queue() const;
  template <class T>
  Done<T> noting_refusal(const ServerError& error, Done<T> done);
  void warn_of_polling(std::string_view action);

  Loop& loop_;
  Listener& listener_;
  const ClientOptions& options_;
  Router& router_;
  std::optional<Time> refused_until_;
  bool warned_of_polling_ = false;
};

}  // namespace latchkey::detail::redis
