#include "admin/admin.hpp"

#include <utility>

#include <latchkey/detail/admin/keys.hpp>
#include <latchkey/detail/base/limits.hpp>
#include <latchkey/detail/client/access.hpp>

#include "client/process_runtime.hpp"
#include "store/admin.hpp"

namespace latchkey::admin {
namespace {

detail::ClientState& state_of(const Client& client) {
  return *detail::Access::state(client);
}

}  // namespace

std::string address_of(const Client& client) {
  return state_of(client).address();
}

const ClientOptions& options_of(const Client& client) {
  return state_of(client).options();
}

detail::Millis timeout_of(const Client& client) {
  return detail::timeout_of(options_of(client));
}

detail::Millis restart_grace_of(const Client& client) {
  return detail::restart_grace_of(options_of(client));
}

detail::Millis default_ttl_of(const Client& client) {
  return state_of(client).backend().default_ttl();
}

void deliver_events(const Client& client) {
  state_of(client).drain();
}

std::optional<PingFailure> try_ping(const Client& client) {
  detail::ClientState& state = state_of(client);
  detail::Backend& backend = state.backend();
  const auto result = state.try_ask<bool>([&](auto done) { backend.ping(std::move(done)); });
  const Fault* fault = std::get_if<Fault>(&result);
  if (fault == nullptr) return std::nullopt;
  return PingFailure{{fault->code, "cannot use " + state.address(), fault->cause}, fault->reason};
}

Denials denials_of(const Client& client) {
  detail::ProcessRuntime& runtime = state_of(client).runtime();
  Denials denials;
  runtime.loop().run([&] { denials = runtime.store().admin->denials(); });
  return denials;
}

// It asks about that key alone, because a login or a command may have been denied instead.
bool fence_key_is_denied(const Client& client, std::string_view name) {
  detail::ClientState& state = state_of(client);
  const auto key = state.store().admin->fence_key(state.options().prefix + std::string{name});
  if (!key) return false;
  const auto result = detail::try_inspect_key(state, *key);
  const Fault* fault = std::get_if<Fault>(&result);
  return fault != nullptr && fault->reason == Reason::key_denied;
}

detail::Result<NodeReports> describe_nodes(const Client& client) {
  detail::ClientState& state = state_of(client);
  detail::Admin& store = *state.store().admin;
  return state.try_ask<NodeReports>([&](auto done) { store.describe(std::move(done)); });
}

}  // namespace latchkey::admin
