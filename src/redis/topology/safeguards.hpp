#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "redis/topology/node.hpp"
#include "redis/wire/server_error.hpp"
#include "store/node_report.hpp"

namespace latchkey::detail::redis {

/// Decides whether a server may grant a lock now, and warns when it can't tell.
class Safeguards {
 public:
  Safeguards(const Scheduler& clock, Listener& listener, const ClientOptions& options)
      : clock_{clock}, listener_{listener}, options_{options} {}

  /// Why `node` must grant nothing for now: it is in its restart grace, or is evicting keys.
  [[nodiscard]] std::optional<ServerError> refusal(const Node& node, const ServerStatus& status);

  /// The second of those reasons alone.
  [[nodiscard]] std::optional<Fault> eviction_refusal(const ServerStatus& status) const;

  /// A connection has read the server's status.
  void on_status(const Node& node, const ServerStatus& status);
  /// The server denies the key that records its grace. A fault, if the grace was asked for by name.
  std::optional<Fault> do_without_grace(Node& node, const ServerStatus& status, const Fault& why);
  /// The server denies WAIT.
  void do_without_confirmation(const Node& node, const Fault& why);

  [[nodiscard]] Denials denials() const { return denials_; }

 private:
  /// Once for each `protection`, which completes "locks on the server have no".
  void warn_unprotected(const Node& node, std::string_view protection, std::string_view why);

  const Scheduler& clock_;
  Listener& listener_;
  const ClientOptions& options_;
  std::set<std::string_view> warned_of_;
  Denials denials_;
  bool warned_of_eviction_ = false;
  Time warned_of_grace_until_{};
};

}  // namespace latchkey::detail::redis
