#include "support/hosts.hpp"
#include "torture/checker.hpp"
#include "torture/redis_faults.hpp"
#include "torture/store.hpp"

namespace torture {
namespace {

/// Between faults, only the server that the name leads to runs.
class HostName final : public Store {
 public:
  HostName() {
    spare().kill();
    point_name();
  }

  Routes routes() const override {
    return same_route(std::string{"redis://"} + kHost + ':' + std::to_string(servers_[0].port()));
  }

  Faults faults() override {
    return {{"move the host name", [this](FaultContext& context) { move(context); }},
            on_holder("kill the server and move its name",
                      [this](FaultContext& context, std::size_t) { replace_server(context); }),
            {"fail the resolver", [this](FaultContext& context) { fail_resolver(context); }}};
  }

  std::vector<Key> keys(Millis ttl) override { return keys_of(servers_, ttl); }

 private:
  static constexpr const char* kHost = "locks.test";

  support::RedisServer& current() { return servers_[current_]; }
  support::RedisServer& spare() { return servers_[1 - current_]; }
  void point_name() { hosts_.set(kHost, {current().address()}); }

  void switch_name() {
    current_ = 1 - current_;
    point_name();
  }

  /// The old server stays writable, and drops no connection, until the window has passed or every
  /// worker has left it.
  void move(FaultContext& context) {
    constexpr auto cause = Hazard::Cause::host_name_move;
    support::RedisServer& old = current();
    spare().restart();
    context.contend();
    const Span moved = timed([&] { switch_name(); });
    // A new process knows only the new server.
    context.workers.replace(context.victim);
    context.workers.park(context.victim);
    support::wait_until("the window to pass", [&] {
      return now() > moved.until + window(cause) || old.info("connected_clients") == "1";
    });
    context.workers.unpark(context.victim);
    context.contend();
    old.kill();
    context.history.hazards.push_back({cause, moved, now()});
  }

  void replace_server(FaultContext& context) {
    spare().restart();
    current().kill();
    switch_name();
    context.let_fault_last();
  }

  /// A worker that has had an address goes on locking there, also on new connections.
  void fail_resolver(FaultContext& context) {
    context.workers.park(context.victim);
    context.random.one_in(2) ? hosts_.hang(kHost) : hosts_.set(kHost, {});
    drop_clients(current());
    context.workers.unpark(context.victim);
    context.workers.wait_for_grant(context.victim);
    point_name();
  }

  support::Hosts hosts_;
  Servers servers_{2};
  std::size_t current_ = 0;
};

}  // namespace

std::unique_ptr<Store> host_name() {
  return std::make_unique<HostName>();
}

}  // namespace torture
