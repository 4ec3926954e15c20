#include "etcd/backend.hpp"

#include <latchkey/detail/base/gather.hpp>
#include <latchkey/detail/store/side_keys.hpp>

#include <latchkey/detail/base/limits.hpp>
#include "etcd/acquirer.hpp"
#include "etcd/breaking.hpp"
#include "etcd/errors.hpp"
#include "etcd/inspect.hpp"
#include "etcd/inventory.hpp"
#include "etcd/renewer.hpp"
#include "etcd/scan.hpp"
#include "store/admin.hpp"

namespace latchkey::detail::etcd {
namespace {

/// Each request under way takes a connection, and each probe is a linearizable read.
constexpr Capacity gateway_capacity{
    .window = 16, .request_time = {}, .probe_spacing = Millis{2}, .check_spacing = Millis{1}};

class EtcdBackend final : public Backend, public Admin, public SideKeys {
 public:
  EtcdBackend(Loop& loop, Listener& listener, const ClientOptions& options, const Config& config)
      : Backend{config.address(), gateway_capacity},
        Admin{loop},
        config_{config},
        timeout_{timeout_of(options)},
        loop_{loop},
        gateway_{loop, listener, config, options,
                 [this, &listener] {
                   leases_.forget_spares();
                   queue_.wake_all();
                   listener.check_leases();
                 }},
        leases_{loop, gateway_},
        queue_{loop, listener, gateway_, leases_},
        renewer_{loop, gateway_, leases_},
        acquirer_{loop, gateway_, leases_, queue_, config.fence_base} {}

  void validate(const Mode& mode, std::size_t /*keys*/) const override {
    if (mode.sharing != Sharing::exclusive) {
      throw Error{Errc::unsupported,
                  "etcd has no shared locks or permits; use an exclusive lock, or Redis"};
    }
    if (mode.replicas > 0) {
      throw Error{Errc::unsupported,
                  "etcd takes no replicas option; leave it 0, since a majority has every grant"};
    }
  }

  [[nodiscard]] Millis longest_life(Millis ttl) const override { return leases_.longest(ttl); }

  [[nodiscard]] ClaimPtr make_claim(Claim claim) const override {
    return std::make_shared<ClaimState>(std::move(claim));
  }

  void acquire(const ClaimPtr& claim, Attempt attempt, Done<Answer> done) override {
    acquirer_.acquire(claim, attempt.wait, std::move(done));
  }

  void renew(const ClaimPtr& claim, Renewal renewal, Done<Renewed> done) override {
    renewer_.renew(claim, renewal, std::move(done));
  }

  void release(const ClaimPtr& claim, Done<bool> done) override {
    acquirer_.release(claim, std::move(done));
  }

  void break_lock(const std::string& key, LockInfo::Kind /*kind*/, const LockInfo::Holder& holder,
                  Done<bool> done) override {
    remove_holder(loop_, gateway_, key, holder.token, std::move(done));
  }

  void replace_holder(const std::string& key, LockInfo::Kind /*kind*/,
                      const LockInfo::Holder& holder, const LockInfo::Holder& /*placeholder*/,
                      Done<bool> done) override {
    mark_holder(loop_, gateway_, key, holder.token, std::move(done));
  }

  [[nodiscard]] std::shared_ptr<Scan> scan(KeyFilter filter) override {
    return make_scan(gateway_, std::move(filter));
  }

  // A cluster that is out of space still answers reads, so its alarms are asked for too.
  void ping(Done<bool> done) override {
    const auto send = [this](std::size_t index, Done<Reply> one) {
      gateway_.send(index == 0 ? requests::ping() : requests::status(), {}, std::move(one));
    };
    gather<Reply>(2, send, [done = std::move(done)](const Results<Reply>& results) {
      if (const Fault* fault = std::get_if<Fault>(&results.front())) return done(*fault);
      const Reply* status = std::get_if<Reply>(&results.back());  // It may take the root role.
      const bool full = status != nullptr &&
                        fact(status->facts, "errors").find("NOSPACE") != std::string_view::npos;
      full ? done(grpc_failure(0, "database space exceeded", {}).fault) : done(true);
    });
  }

  void inspect(const std::string& key, Done<LockInfo> done) override {
    inspect_lock(gateway_, key, std::move(done));
  }

  void describe(Done<NodeReports> done) override {
    inventories_.emplace_back(loop_, config_, timeout_, gateway_.cluster_id(), gateway_.token(),
                              std::move(done));
  }

 private:
  const Config config_;
  const Duration timeout_;
  Loop& loop_;
  Gateway gateway_;
  LeasePool leases_;
  WaitQueue queue_;
  Renewer renewer_;
  Acquirer acquirer_;
  std::deque<Inventory> inventories_;
};

}  // namespace

StoreFactory store_factory(Config config) {
  return
      [config = std::move(config)](Loop& loop, Listener& listener, const ClientOptions& options) {
        const auto store = std::make_shared<EtcdBackend>(loop, listener, options, config);
        return Store{store, store, store};
      };
}

}  // namespace latchkey::detail::etcd
