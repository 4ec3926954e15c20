#include "redis/backend.hpp"

#include <lua_scripts.hpp>

#include <latchkey/client.hpp>

#include "net/reserved_keys.hpp"
#include "redis/decode.hpp"
#include "redis/locks.hpp"
#include "redis/router.hpp"
#include "redis/values.hpp"

namespace latchkey::detail::redis {
namespace {

class RedisBackend final : public Backend {
 public:
  RedisBackend(Loop& loop, Listener& listener, const ClientOptions& options, const Config& config,
               VerifyServer verify)
      : options_{options},
        router_{loop, listener, options, config, std::move(verify)},
        locks_{loop, listener, options, router_} {}

  [[nodiscard]] std::string address() const override { return router_.address(); }
  void validate(const Mode& /*mode*/, std::size_t /*keys*/) const override {}
  [[nodiscard]] std::string side_key(std::string_view kind, std::string_view key) const override {
    return redis::side_key(options_.prefix, slot_of(key), kind, key);
  }
  Values* values() override { return &values_; }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    locks_.acquire(claim, attempt, std::move(done));
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override {
    locks_.renew(claim, renewal, std::move(done));
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    locks_.release(claim, std::move(done));
  }

  void validate_key(std::string_view key) const override { reject_if_reserved("key", key); }
  [[nodiscard]] ClaimPtr make_claim(Claim claim) const override {
    return std::make_shared<RedisClaim>(std::move(claim));
  }
  void break_lock(const std::string& key, LockInfo::Kind kind, const LockInfo::Holder& holder,
                  Done<bool> done) override {
    const Mode mode{kind == LockInfo::Kind::exclusive ? Sharing::exclusive : Sharing::shared};
    release(make_claim({key, holder.token, holder.owner, mode}), std::move(done));
  }

  void ping(Done<bool> done) override {
    router_.send({{"PING"}, 0, decoded(std::move(done), [](Reply reply) -> Result<bool> {
                    if (reply.text() != "PONG") return unexpected_reply();
                    return true;
                  })});
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    const auto report = decoded(std::move(done), lock_info_in);
    const auto on_reply = [this, key, report](const Response& response) {
      if (!response.side_key_refused()) return report(response);
      router_.send({{scripts::inspect, {key}, {}}, slot_of(key), report});
    };
    router_.send({{scripts::inspect, {key, side_key("holders", key), side_key("queue", key)}, {}},
                  slot_of(key),
                  on_reply});
  }

  void describe(Done<Facts> done) override {
    router_.send({{"INFO"}, 0, decoded(std::move(done), [](Reply reply) -> Result<Facts> {
                    return parse_info(reply.text().value_or(""));
                  })});
  }

 private:
  const ClientOptions& options_;
  Router router_;
  RedisValues values_{router_};
  RedisLocks locks_;
};

}  // namespace

void prepare(Config& config) {
  if (config.tls) config.tls_context = TlsContext::create(*config.tls);
  // Both build tables on first use, which is better done here than in the loop.
  side_key({}, 0, {});
  const ReplyReader warm_up;
}

std::unique_ptr<Backend> make_backend(Loop& loop, Listener& listener, const ClientOptions& options,
                                      const Config& config, VerifyServer verify) {
  return std::make_unique<RedisBackend>(loop, listener, options, config, std::move(verify));
}

static BackendFactory backend_factory(Config config) {
  prepare(config);
  return
      [config = std::move(config)](Loop& loop, Listener& listener, const ClientOptions& options) {
        return make_backend(loop, listener, options, config);
      };
}

}  // namespace latchkey::detail::redis

namespace latchkey {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the two arguments below can't both move it.
Client::Client(std::string_view url, ClientOptions options)
    : Client{options, detail::redis::backend_factory(detail::redis::Config::parse(url, options))} {}

}  // namespace latchkey
