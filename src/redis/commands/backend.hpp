#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <latchkey/detail/lock/backend.hpp>

#include "redis/commands/claim.hpp"
#include "redis/commands/lock_keys.hpp"
#include "redis/commands/replication.hpp"
#include "redis/topology/router.hpp"
#include "store/transfers.hpp"

namespace latchkey::detail::redis {

/// SCRIPT LOAD of the script that releases an exclusive lock.
Command load_release_script();

/// One Redis, however it is deployed: one request for each operation. The Lua is in scripts/.
class RedisBackend final : public Backend, public Transfers {
 public:
  RedisBackend(Loop& loop, Listener& listener, const ClientOptions& options, Router& router)
      : Backend{router.address()},
        loop_{loop},
        listener_{listener},
        options_{options},
        router_{router} {}

  // Defined in acquire.cpp, renew.cpp, release.cpp and ping.cpp. If the server denies the key of a
  // lock's queue, they try again without it.
  [[nodiscard]] ClaimPtr make_claim(Claim claim) const override;
  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override;
  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override;
  void release(const ClaimPtr& claim, Done<bool> done) override;
  void ping(Done<bool> done) override;

  [[nodiscard]] const void* server_of(const Claim& claim) const override {
    return router_.last_known(redis_claim(claim).slot);
  }
  // With stock settings, Sentinel takes 30 s to call a primary down.
  [[nodiscard]] Millis default_ttl() const override {
    return router_.can_fail_over() ? std::chrono::seconds{60} : Backend::default_ttl();
  }

  /// For a reply that grants `claim`: passes `answer` on once the replicas have the key.
  void on_granted(const ClaimPtr& claim, const Response& response, Answer answer,
                  const Done<Answer>& done);

  // transfers.cpp
  void downgrade(const ClaimPtr& claim, Done<Answer> done) override;
  /// Gives a holder's place, with the time that it has left, to another value.
  void replace_value(const std::string& key, bool grouped, std::string_view old_value,
                     std::string_view new_value, Done<bool> done);

  // ages.cpp
  void delete_age(const std::string& key, std::string_view age_key, std::string_view token);

 private:
  static constexpr Millis refusal_memory{10'000};

  /// Something that the server may refuse, and that is then left alone for a while.
  struct Refusal {
    Time until{};
    [[nodiscard]] bool stands(const Scheduler& clock) const {
      return until != Time{} && clock.now() < until;
    }
  };

  [[nodiscard]] std::string side_key(std::string_view kind, std::string_view key) const {
    return redis::side_key(options_.prefix, slot_of(key), kind, key);
  }

  void change_token(const ClaimPtr& claim, Attempt attempt, Done<Answer> done);
  std::optional<Answer> grant_by_message(RedisClaim& claim, const Attempt& attempt);
  bool may_be_brief(RedisClaim& claim);
  void acquire_by_set(const ClaimPtr& claim, Done<Answer> done);
  void probe_briefly(const ClaimPtr& claim, Attempt attempt, Done<Answer> done);
  void acquire_by_script(const ClaimPtr& claim, Attempt attempt, bool with_queue, Done<Answer> done,
                         Batching batch = {});
  void adopt(const ClaimPtr& claim, Done<Answer> done);
  void on_transfer(const ClaimPtr& claim, const Response& response, const Done<Answer>& done);
  void check(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done);
  void extend(const ClaimPtr& claim, Renewal renewal, bool may_reclaim, Done<Renewed> done);
  void on_extension(const ClaimPtr& claim, const Renewal& renewal, bool as_group, bool may_reclaim,
                    const Response& response, const Done<Renewed>& done);
  void on_renewed(const ClaimPtr& claim, const Renewal& renewal, const Response& response,
                  const Done<Renewed>& done);
  [[nodiscard]] bool must_reclaim(const RedisClaim& claim) const;
  void reclaim(const ClaimPtr& claim, Renewal renewal, const std::string& digest,
               Done<Renewed> done);
  void send_reclaim(const ClaimPtr& claim, Renewal renewal, const std::string& digest, bool barrier,
                    Done<Renewed> done);
  void on_reclaim(const ClaimPtr& claim, const Renewal& renewal, const Response& response,
                  const Done<Renewed>& done);
  void release_forgotten(const RedisClaim& claim, Done<bool> done);
  bool age_is_due(const RedisClaim& claim, const Renewal& renewal);
  void renew_with_age(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done);
  void look_for_second_server(const Claim& claim, Node& node);
  void release_by_script(const ClaimPtr& claim, bool with_queue, Done<bool> done);
  [[nodiscard]] std::string queue_client(const RedisClaim& claim) const;
  [[nodiscard]] std::string queue_entry(const RedisClaim& claim) const;
  Subscription::State wake_ups(Slot slot);
  template <class T>
  Done<T> noting_refusal(const ServerError& error, Done<T> done);
  void warn_of_polling(std::string_view action);

  Loop& loop_;
  Listener& listener_;
  const ClientOptions& options_;
  Router& router_;
  Replication replication_{loop_, listener_, router_, timeout_of(options_)};
  LockKeys keys_{options_.prefix};
  Refusal side_keys_;
  Refusal publishing_;
  Time next_publish_test_{};
  Time next_second_server_test_{};
  Time ages_counted_until_{};
  int ages_written_ = 0;
  Time probes_counted_until_{};
  std::size_t probes_ = 0;         // In this probe interval,
  std::size_t probes_before_ = 0;  // and in the one before.
  bool warned_of_polling_ = false;
};

// For a request that is sent again without its side keys. If that works, they were the cause of
// `error`, and are left out for a while.
template <class T>
Done<T> RedisBackend::noting_refusal(const ServerError& error, Done<T> done) {
  if (error.kind == ServerError::Kind::migrating) return done;
  return [this, cause = error.fault.cause, done = std::move(done)](Result<T> result) {
    if (std::holds_alternative<T>(result)) {
      side_keys_.until = loop_.now() + refusal_memory;
      warn_of_polling("use a lock's queue (" + cause + ')');
    }
    done(std::move(result));
  };
}

}  // namespace latchkey::detail::redis
