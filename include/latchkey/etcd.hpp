#pragma once

#include <latchkey/detail/base/requirements.hpp>
#ifndef LATCHKEY_DETAIL_UNSUPPORTED

#include <latchkey/client.hpp>
#include <latchkey/options.hpp>
#include <latchkey/string_view.hpp>

namespace latchkey::etcd {

/// A Client whose locks live in etcd, where they exclude `etcdctl lock` and `etcdctl elect` too.
/// Link `latchkey::etcd`.
///
/// Takes `etcd://[user:password@]host[:port][,host[:port]...][?fence_base=N]`, or `etcds://` for
/// TLS. Throws `invalid_argument` for a bad URL or option, and does no network I/O.
///
/// Shared locks, permits, `replicas` and stored values throw `unsupported`. etcd counts leases in
/// whole seconds, so an abandoned lock keeps others out for a little longer than its TTL.
Client connect(StringView url, ClientOptions options = {});

}  // namespace latchkey::etcd

#endif  // LATCHKEY_DETAIL_UNSUPPORTED
