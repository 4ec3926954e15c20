#pragma once

#include <memory>
#include <string>

#include "store/admin.hpp"
#include "zookeeper/session.hpp"

namespace latchkey::detail::zookeeper {

/// With a `sync` first, since a follower may lag, and so miss another client's grant or release.
void read_current_children(Session& session, const std::string& path, Done<Reply> done);
void inspect_lock(Session& session, const std::string& path, Done<LockInfo> done);
/// Walks over the children of the chroot.
std::shared_ptr<Scan> make_scan(Session& session, std::string chroot, KeyFilter filter);

}  // namespace latchkey::detail::zookeeper
