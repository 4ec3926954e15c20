#pragma once

#include <string>
#include <utility>

#include <latchkey/client.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/detail/lock/backend.hpp>

#include "store/admin.hpp"

// What the latchkey program needs beyond the public API.
namespace latchkey::detail {

/// The store, for messages. No credentials.
inline std::string address_of(const Client& client) {
  return Access::state(client)->address();
}

/// It may have come from the URL.
inline Duration timeout_of(const Client& client) {
  return timeout_of(Access::state(client)->options());
}

/// Returns once `on_event` has had every event so far, or after the client's timeout.
inline void deliver_events(const Client& client) {
  Access::state(client)->drain();
}

/// What each of the store's servers says about itself.
inline Result<NodeReports> describe_nodes(const Client& client) {
  ClientState& state = *Access::state(client);
  Admin& admin = *state.store().admin;
  return state.try_ask<NodeReports>([&](auto done) { admin.describe(std::move(done)); });
}

}  // namespace latchkey::detail
