#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <latchkey/client.hpp>
#include <latchkey/detail/store/placeholder.hpp>

#include "store/node_report.hpp"
#include "transfers/handoff.hpp"

// What the latchkey program needs of the library beyond the public API. It is not installed.
namespace latchkey::admin {

using detail::Denials;
using detail::Fault;
using detail::Handoff;
using detail::NodeReport;
using detail::NodeReports;
using detail::placeholder_for;
using detail::placeholder_mark;
using detail::Reason;

/// The store, for messages. No credentials.
std::string address_of(const Client& client);

/// With what the URL has added.
const ClientOptions& options_of(const Client& client);
detail::Millis timeout_of(const Client& client);
detail::Millis restart_grace_of(const Client& client);
/// The first connection may raise it.
detail::Millis default_ttl_of(const Client& client);

/// Returns once `on_event` has had every event so far, or after the client's timeout.
void deliver_events(const Client& client);

struct PingFailure {
  Error error;  ///< What `Client::ping` would throw.
  Reason reason;
};
std::optional<PingFailure> try_ping(const Client& client);

/// The protections that the client's locks so far have had to do without. No I/O.
Denials denials_of(const Client& client);

/// Whether an ACL denies the key of the fence counter for the lock `name`.
bool fence_key_is_denied(const Client& client, std::string_view name);

/// What each of the store's servers says about itself.
detail::Result<NodeReports> describe_nodes(const Client& client);

}  // namespace latchkey::admin
