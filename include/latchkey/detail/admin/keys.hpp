#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/client/client_state.hpp>
#include <latchkey/lock_info.hpp>

// `inspect` and `break_lock` for a whole key, which may be a recipe's side key.
namespace latchkey::detail {

struct HeldKey {
  std::string key;
  LockInfo::Holder holder;
};

Result<LockInfo> try_inspect_key(ClientState& client, const std::string& key);
/// Throws the fault. `action` reads like "cannot inspect".
LockInfo inspect_key(ClientState& client, const std::string& key,
                     std::string_view action = "cannot inspect");
/// Asks about all at once.
std::vector<Result<LockInfo>> try_inspect_keys(ClientState& client,
                                               const std::vector<std::string>& keys);

/// Frees an exclusive lock at once, if it still has that holder.
void remove_holder(ClientState& client, const HeldKey& held);

}  // namespace latchkey::detail
