#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "zookeeper/session.hpp"

// Taking a lock from a holder, of any library.
namespace latchkey::detail::zookeeper {

/// Deletes the nodes with `token` from the lock at `path`, except those whose path `spare` accepts.
/// False: there were none.
void remove_token(Session& session, const std::string& path, const std::string& token,
                  Done<bool> done, const std::function<bool(const std::string&)>& spare = {});

/// Asks the holder with `token` to let go, as Curator's `Revoker` does: writes `revoke_message` to
/// its last node. Then makes its first node read-only, so that it can record no renewal. False: it
/// has no nodes.
void mark_token(Session& session, const std::string& path, const std::string& token,
                Done<bool> done);

/// Another library's holder has no lease, so once it is marked it gets the session timeout to let
/// go. This is what is left of that, given its one node. None: `mark_token` has not marked it.
std::optional<Millis> time_to_let_go(const Session& session, const Reply& node);

/// Deletes such a node if that time is over. True: it is gone.
void remove_if_overdue(Session& session, const std::string& node, Done<bool> done);

}  // namespace latchkey::detail::zookeeper
