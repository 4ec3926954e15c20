#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <latchkey/client.hpp>
#include <latchkey/options.hpp>
#include <latchkey/string_view.hpp>

/// Locks on Apache ZooKeeper. Link `latchkey::zookeeper`.
namespace latchkey::zookeeper {

/// A Client whose locks live in ZooKeeper, where they exclude Curator's and kazoo's too. The name
/// `job` is the path `/job` under the chroot.
///
/// Takes `zk://[user:password@]host[:port][,host[:port]...][/chroot]`, or `zks://` for TLS, with
/// the parameters `session_timeout` (30s), `fence_base` and `acl`. Throws `invalid_argument` for a
/// bad URL or option, and does no network I/O.
///
/// With a login, only that user can take, break or delete a lock whose path this client has made,
/// unless the URL has `acl=open`.
///
/// All of the client's locks depend on one session. `Lock::remaining()` never exceeds the session
/// timeout, and a dead holder's lock is free after about that long, whatever its TTL. Shared locks,
/// permits, `replicas`, `run_once`, hand-offs and stored values throw `unsupported`, as does a
/// `margin` of over two fifths of the session timeout.
Client connect(StringView url, ClientOptions options = {});

}  // namespace latchkey::zookeeper

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
