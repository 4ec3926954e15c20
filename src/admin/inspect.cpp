#include <latchkey/detail/admin/keys.hpp>
#include <latchkey/detail/base/gather.hpp>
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

detail::Results<LockInfo> detail::try_inspect_keys(ClientState& client,
                                                   const std::vector<std::string>& keys) {
  Admin& admin = *client.store().admin;
  auto all = client.try_ask<Results<LockInfo>>([&](Done<Results<LockInfo>> done) {
    const auto send = [&](std::size_t index, Done<LockInfo> one) {
      admin.inspect(keys[index], std::move(one));
    };
    gather<LockInfo>(keys.size(), send, [done = std::move(done)](Results<LockInfo> results) {
      for (const Result<LockInfo>& result : results) {
        const Fault* fault = std::get_if<Fault>(&result);
        if (fault != nullptr && fault->transient) return done(*fault);  // So that all are retried.
      }
      done(std::move(results));
    });
  });
  if (const Fault* fault = std::get_if<Fault>(&all)) return Results<LockInfo>(keys.size(), *fault);
  return std::get<Results<LockInfo>>(std::move(all));
}

LockInfo inspect(const Client& client, StringView name) {
  detail::ClientState& state = *detail::Access::state(client);
  return detail::inspect_key(state,
                             detail::key_for(state.backend(), state.options(), std::string{name}));
}

}  // namespace latchkey
