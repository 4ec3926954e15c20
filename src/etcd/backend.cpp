#include <latchkey/detail/access.hpp>
#include <latchkey/etcd.hpp>

#include "etcd/contest.hpp"
#include "etcd/inspect.hpp"
#include "etcd/keeper.hpp"

namespace latchkey::detail::etcd {
namespace {

class EtcdBackend final : public Backend {
 public:
  EtcdBackend(Loop& loop, Listener& listener, const ClientOptions& options, const Config& config)
      : address_{config.address()},
        gateway_{loop, config, options},
        leases_{loop, gateway_},
        keeper_{loop, gateway_, leases_},
        contest_{loop, listener, gateway_, leases_, config.fence_base} {}

  [[nodiscard]] std::string address() const override { return address_; }

  void admit(const Mode& mode, std::size_t /*keys*/) const override {
    if (mode.sharing != Sharing::exclusive) {
      throw Error{Errc::unsupported,
                  "etcd has no shared locks or permits; use an exclusive lock, or Redis"};
    }
    if (mode.replicas != 0) {
      throw Error{Errc::unsupported,
                  "etcd takes no replicas option; leave it 0, since a majority has every grant"};
    }
  }

  // Users' keys can't contain the mark.
  [[nodiscard]] std::string side_key(std::string_view kind, std::string_view key) const override {
    return std::string{key}.append(":").append(side_key_mark).append(kind).append("}");
  }

  [[nodiscard]] Millis longest_lease(Millis ttl) const override { return leases_.longest(ttl); }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    contest_.acquire(claim, attempt.wait, std::move(done));
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<bool> done) override {
    keeper_.renew(claim, renewal, std::move(done));
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    contest_.release(claim, std::move(done));
  }

  void ping(Done<bool> done) override {
    const auto then = [](const Reply&, const Done<bool>& to) { to(true); };
    gateway_.send(requests::ping(), {}, unless_failed<Reply>(std::move(done), then));
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    inspect_lock(gateway_, key, std::move(done));
  }

  void describe(Done<Facts> done) override {
    const auto then = [this](const Reply& status, Done<Facts> outer) {
      const auto join = [facts = status.facts](Reply& members, const Done<Facts>& to) {
        members.facts.insert(facts.begin(), facts.end());
        to(std::move(members.facts));
      };
      gateway_.send(requests::members(), {}, unless_failed<Reply>(std::move(outer), join));
    };
    gateway_.send(requests::status(), {}, unless_failed<Reply>(std::move(done), then));
  }

 private:
  const std::string address_;
  Gateway gateway_;
  Leases leases_;
  Keeper keeper_;
  Contest contest_;
};

}  // namespace
}  // namespace latchkey::detail::etcd

namespace latchkey::etcd {

Client connect(std::string_view url, ClientOptions options) {
  auto config = detail::etcd::Config::parse(url, options);
  detail::etcd::Http::prepare(config.tls.has_value());
  return detail::Access::make_client(
      std::move(options),
      [config = std::move(config)](detail::Loop& loop, detail::Listener& listener,
                                   const ClientOptions& checked) {
        return std::make_unique<detail::etcd::EtcdBackend>(loop, listener, checked, config);
      });
}

}  // namespace latchkey::etcd
