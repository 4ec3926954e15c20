#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <latchkey/detail/fault.hpp>

#include "etcd/config.hpp"
#include "runtime/loop.hpp"

namespace latchkey::detail::etcd {

/// Which address requests go to. It stays the same until it fails; then comes the endpoint's next
/// address, or the next endpoint. Names are resolved here, because libcurl's resolver can block.
class Members {
 public:
  /// `on_resolved` runs when `resolve` has ended, with the fault if there is still no address.
  Members(Loop& loop, const Config& config, std::function<void(std::optional<Fault>)> on_resolved);

  /// Whether there is an address. If not, it is being looked up.
  bool resolve();
  /// Numeric, with the port. Only when resolved.
  [[nodiscard]] const std::string& address() const { return addresses_.front(); }
  /// Such as "https://db1:2379/v3/".
  [[nodiscard]] const std::string& base_url() const { return members_[current_].base_url; }
  /// Whether a failure leaves anywhere else to go.
  [[nodiscard]] bool several() const { return members_.size() > 1 || addresses_.size() > 1; }

  /// Changes with each `move_on`, so that many failures in one place cause one move.
  [[nodiscard]] std::uint64_t turn() const { return turn_; }
  void move_on();

 private:
  struct Member {
    Endpoint endpoint;
    std::string base_url;
    bool resolving = false;
  };

  Loop& loop_;
  std::function<void(std::optional<Fault>)> on_resolved_;
  std::vector<Member> members_;
  std::size_t current_ = 0;
  std::vector<std::string> addresses_;  // The current member's that have not failed.
  std::uint64_t turn_ = 0;
};

}  // namespace latchkey::detail::etcd
