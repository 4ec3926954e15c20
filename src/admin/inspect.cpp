#include <latchkey/detail/admin/keys.hpp>
#include <latchkey/detail/client/access.hpp>
#include <latchkey/inspect.hpp>

#include "store/admin.hpp"

namespace latchkey {

detail::Result<LockInfo> detail::try_inspect_key(ClientState& client, const std::string& key) {
  Admin& admin = *client.store().admin;
  return client.try_ask<LockInfo>(
      [&](Done<LockInfo> done) { admin.inspect(key, std::move(done)); });
}

LockInfo detail::inspect_key(ClientState& client, const std::string& key, std::string_view action) {
  Result<LockInfo> result = try_inspect_key(client, key);
  if (const Fault* fault = std::get_if<Fault>(&result)) throw client.error(action, key, *fault);
  return std::get<LockInfo>(std::move(result));
}

LockInfo inspect(const Client& client, StringView name) {
  detail::ClientState& state = *detail::Access::state(client);
  return detail::inspect_key(state,
                             detail::key_for(state.backend(), state.options(), std::string{name}));
}

}  // namespace latchkey
