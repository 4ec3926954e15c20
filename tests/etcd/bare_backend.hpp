#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <string>

#include "etcd/acquirer.hpp"
#include "etcd/renewer.hpp"
#include "fixture.hpp"

namespace etcd_test {

namespace detail = latchkey::detail;

/// The back end's parts without the state machines above them, so that nothing is retried or read
/// again unless the test asks for it.
class BareBackend final : private detail::Listener {
 public:
  enum class Renewed { held, lost, failed };

  /// No request times out within a test's time limit.
  explicit BareBackend(const std::string& endpoints)
      : gateway_{*loop_, *this, detail::etcd::Config::parse("etcd://" + endpoints, options_),
                 options_, [] {}} {}
  BareBackend(const BareBackend&) = delete;
  BareBackend& operator=(const BareBackend&) = delete;
  ~BareBackend() { loop_->stop(); }

  /// Returns once the claim holds the lock or is in its queue.
  detail::ClaimPtr acquire(const std::string& key, std::chrono::milliseconds ttl) {
    detail::ClaimPtr claim =
        std::make_shared<detail::etcd::ClaimState>(detail::Claim{key, "token", "", {.ttl = ttl}});
    const auto answered = std::make_shared<std::promise<bool>>();
    loop_->run([&] {
      acquirer_.acquire(claim, true, [answered](const detail::Result<detail::Answer>& result) {
        answered->set_value(std::holds_alternative<detail::Answer>(result));
      });
    });
    EXPECT_TRUE(answered->get_future().get());
    return claim;
  }

  std::future<Renewed> renew(const detail::ClaimPtr& claim, detail::Renewal renewal) {
    std::future<Renewed> future;
    loop_->run([&] { future = start_renewal(claim, renewal); });
    return future;
  }

  /// Routine checks that are due at the same moment.
  std::vector<Renewed> check_together(const std::vector<detail::ClaimPtr>& claims) {
    std::vector<std::future<Renewed>> checks;
    loop_->run([&] {
      for (const auto& claim : claims) {
        checks.push_back(start_renewal(claim, {1min, kPatience, true, true}));
      }
    });
    std::vector<Renewed> results;
    results.reserve(checks.size());
    for (auto& check : checks) results.push_back(check.get());
    return results;
  }

  void release(const detail::ClaimPtr& claim) {
    loop_->run([&] { acquirer_.release(claim, [](const detail::Result<bool>&) {}); });
  }

  [[nodiscard]] bool woken() const { return woken_; }

 private:
  std::future<Renewed> start_renewal(const detail::ClaimPtr& claim, detail::Renewal renewal) {
    const auto ended = std::make_shared<std::promise<Renewed>>();
    auto future = ended->get_future();
    renewer_.renew(claim, renewal, [ended](const detail::Result<detail::Renewed>& result) {
      const auto* renewed = std::get_if<detail::Renewed>(&result);
      if (renewed == nullptr) return ended->set_value(Renewed::failed);
      ended->set_value(renewed->held ? Renewed::held : Renewed::lost);
    });
    return future;
  }

  void wake(std::string_view token) override { woken_ = token == "token"; }
  void wake_all_waiters() override {}
  void waiter_was_dropped(std::string_view /*token*/) override {}
  void check_leases() override {}
  void lose_leases(const std::string& /*why*/) override {}
  void report(latchkey::Event /*event*/) override {}
  [[nodiscard]] bool in_use() const override { return false; }

  std::atomic<bool> woken_ = false;
  const ClientOptions options_{.timeout = 1h};
  const std::shared_ptr<detail::Loop> loop_ = std::make_shared<detail::Loop>(0s);
  detail::etcd::Gateway gateway_;
  detail::etcd::LeasePool leases_{*loop_, gateway_};
  detail::etcd::WaitQueue queue_{*loop_, *this, gateway_, leases_};
  detail::etcd::Acquirer acquirer_{*loop_, gateway_, leases_, queue_, 0};
  detail::etcd::Renewer renewer_{*loop_, gateway_, leases_};
};

}  // namespace etcd_test
