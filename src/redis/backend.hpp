#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/backend.hpp>

#include "redis/claim.hpp"
#include "redis/lock_keys.hpp"
#include "redis/replication.hpp"
#include "redis/router.hpp"
#include "redis/values.hpp"

namespace latchkey::detail::redis {

class Inventory;

/// Reads the TLS files into `config`, and throws if it can't. Outside the loop.
void prepare(Config& config);

/// How a client connects to the servers of a prepared `config`.
ConnectOptions connect_options(Loop& loop, const Config& config, const ClientOptions& options,
                               std::shared_ptr<CredentialsSource> credentials);

/// SCRIPT LOAD of the script that releases an exclusive lock.
Command load_release_script();

/// One Redis, however it is deployed: one request for each operation. The Lua is in scripts/.
class RedisBackend final : public Backend, Backend::Transfers {
 public:
  RedisBackend(Loop& loop, Listener& listener, const ClientOptions& options, Config config,
               ConnectOptions connect);

  // backend.cpp
  [[nodiscard]] std::string address() const override { return router_.address(); }
  void validate(const Mode& /*mode*/, std::size_t /*keys*/) const override {}
  void validate_key(std::string_view key) const override;
  [[nodiscard]] std::string side_key(std::string_view kind, std::string_view key) const override;
  [[nodiscard]] std::string shared_side_key(std::string_view kind,
                                            std::string_view key) const override;
  [[nodiscard]] std::vector<std::string> possible_side_keys(std::string_view kind,
                                                            std::string_view key) const override;
  [[nodiscard]] const void* server_of(const Claim& claim) const override {
    return router_.last_known(redis_claim(claim).slot);
  }
  [[nodiscard]] Millis default_ttl() const override;
  Values* values() override { return &values_; }
  Backend::Transfers* transfers() override { return this; }
  void ping(Done<bool> done) override;
  void inspect(const std::string& key, Done<LockInfo> done) override;
  [[nodiscard]] std::shared_ptr<Scan> scan(KeyFilter filter) override;
  /// As the function of that name in scan.hpp.
  void locks_among(std::vector<std::string> keys, Done<std::vector<std::string>> done);
  void describe(Done<NodeReports> done) override;

  // acquire.cpp and locks.cpp. Where the server refuses a lock's queue, these do without.
  [[nodiscard]] ClaimPtr make_claim(Claim claim) const override;
  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override;
  void change_token(const ClaimPtr& former, const ClaimPtr& claim, Attempt attempt,
                    Done<Answer> done) override;
  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override;
  void release(const ClaimPtr& claim, Done<bool> done) override;
  void break_lock(const std::string& key, LockInfo::Kind kind, const LockInfo::Holder& holder,
                  Done<bool> done) override;

  // transfers.cpp
  void replace_holder(const std::string& key, LockInfo::Kind kind, const LockInfo::Holder& holder,
                      const LockInfo::Holder& placeholder, Done<bool> done) override;
  void downgrade(const ClaimPtr& claim, Done<Answer> done) override;

 private:
  static constexpr Millis refusal_memory{10'000};

  /// Something that the server may refuse, and that is then left alone for a while.
  struct Refusal {
    Time until{};
    [[nodiscard]] bool stands(const Scheduler& clock) const {
      return until != Time{} && clock.now() < until;
    }
  };

  void acquire_by_set(const ClaimPtr& claim, Done<Answer> done);
  void probe(const ClaimPtr& claim, Attempt attempt, Done<Answer> done);
  void acquire_by_script(const ClaimPtr& claim, Attempt attempt, bool with_queue, Done<Answer> done,
                         Batching::Kind batch = Batching::Kind::none);
  void adopt(const ClaimPtr& claim, Done<Answer> done);
  void on_transfer(const ClaimPtr& claim, const Response& response, const Done<Answer>& done);
  void on_granted(const ClaimPtr& claim, const Response& response, Answer answer,
                  const Done<Answer>& done);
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
  void delete_age(const std::string& key, std::string_view age_key, std::string_view token);
  void delete_age_of(const std::string& key, LockInfo::Kind kind, std::string_view token);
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
  Router router_;
  Replication replication_{loop_, listener_, router_, timeout_of(options_)};
  RedisValues values_{*this, router_};
  LockKeys keys_{options_.prefix};
  std::shared_ptr<Inventory> inventory_;  // Made by the first `describe`.
  Refusal side_keys_;
  Refusal publishing_;
  Time next_publish_test_{};
  Time next_second_server_test_{};
  Time ages_counted_until_{};
  int ages_written_ = 0;
  bool warned_of_polling_ = false;
};

// Only when the request works without the side keys is it known that they were to blame.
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
