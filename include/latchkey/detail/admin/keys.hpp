#pragma once

#include <string>
#include <string_view>

#include <latchkey/break_lock.hpp>
#include <latchkey/detail/client/client_state.hpp>
#include <latchkey/lock_info.hpp>

// `inspect` and `break_lock` for a whole key, which may be a recipe's side key.
namespace latchkey::detail {

Result<LockInfo> try_inspect_key(ClientState& client, const std::string& key);
/// Throws the fault. `action` reads like "cannot inspect".
LockInfo inspect_key(ClientState& client, const std::string& key,
                     std::string_view action = "cannot inspect");
bool break_key(ClientState& client, const std::string& key, std::string_view token,
               BreakOptions options);

}  // namespace latchkey::detail
