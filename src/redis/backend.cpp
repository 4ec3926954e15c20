#include "redis/backend.hpp"

#include <lua_scripts.hpp>

#include <latchkey/client.hpp>

#include "redis/decode.hpp"
#include "redis/locks.hpp"
#include "redis/router.hpp"
#include "redis/values.hpp"

namespace latchkey::detail::redis {
namespace {

class RedisBackend final : public Backend {
 public:
  RedisBackend(Loop& loop, Listener& listener, const ClientOptions& options, const Config& config,
               std::shared_ptr<const TlsContext> tls)
      : options_{options},
        router_{loop, listener, options, config, std::move(tls)},
        locks_{loop, listener, options, router_} {}

  [[nodiscard]] std::string address() const override { return router_.address(); }
  void admit(const Mode& /*mode*/, std::size_t /*keys*/) const override {}
  [[nodiscard]] std::string side_key(std::string_view kind, std::string_view key) const override {
    return redis::side_key(options_.prefix, slot_of(key), kind, key);
  }
  Values* values() override { return &values_; }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    locks_.acquire(claim, attempt, std::move(done));
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<bool> done) override {
    locks_.renew(claim, renewal, std::move(done));
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    locks_.release(claim, std::move(done));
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

BackendFactory backend_factory(Config config) {
  auto tls = config.tls ? TlsContext::create(*config.tls) : nullptr;
  // Both build tables on first use, which is better done here than in the loop.
  side_key({}, 0, {});
  const ReplyReader warm_up;
  return [config = std::move(config), tls = std::move(tls)](Loop& loop, Listener& listener,
                                                            const ClientOptions& options) {
    return std::make_unique<RedisBackend>(loop, listener, options, config, tls);
  };
}

}  // namespace latchkey::detail::redis

namespace latchkey {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the two arguments below can't both move it.
Client::Client(std::string_view url, ClientOptions options)
    : Client{options, detail::redis::backend_factory(detail::redis::Config::parse(url, options))} {}

}  // namespace latchkey
