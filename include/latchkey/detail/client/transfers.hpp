#pragma once

#include <string>
#include <string_view>

#include <latchkey/detail/client/client_state.hpp>

// As the members of Lock with these names. A null lease is one that this process doesn't hold.
namespace latchkey::detail {

std::string detach(ClientState* client, const LeasePtr& lease);
LeasePtr adopt(ClientState& client, std::string_view handoff, LockOptions options);
void downgrade(ClientState& client, const LeasePtr& lease);

}  // namespace latchkey::detail
