#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/system.hpp>
#include <latchkey/options.hpp>

// ZooKeeper's requests, as zookeeper.jute defines them: big-endian numbers, and strings that begin
// with their length.
namespace latchkey::detail::zookeeper {

enum class Op : std::int32_t {
  connect = -10,
  error = -1,  ///< Only as the result of a part of a multi.
  create = 1,
  remove = 2,
  exists = 3,
  get_data = 4,
  set_data = 5,
  set_acl = 7,
  get_children = 8,
  sync = 9,
  ping = 11,
  check = 13,
  multi = 14,
  create_with_stat = 15,
  create_container = 19,
  auth = 100,
};

enum class NodeKind : std::int32_t { persistent = 0, ephemeral_sequential = 3, container = 4 };

enum class Acl {
  open,     ///< Anyone may do anything, as with Curator's and kazoo's nodes.
  creator,  ///< Anyone may read, and the identities that are logged in may do anything.
};

struct Request {
  Op op = Op::ping;
  std::string body = {};

  /// As it is sent. `xid` is the number that its reply will have.
  [[nodiscard]] std::string frame(std::int32_t xid) const;
};

namespace requests {

/// Resumes a session, or with ID 0 begins one.
Request connect(Millis timeout, std::int64_t session, std::string_view password);
Request log_in(const Credentials& credentials);
inline Request ping() {
  return {Op::ping};
}
/// Later reads on the connection see what the leader had committed by then.
Request sync();
Request get_children(std::string_view path);
Request get_data(std::string_view path, bool watch = false);
Request exists(std::string_view path);
/// Anyone may read the node, and nobody may change it. Its parent decides who may delete it.
Request make_read_only(std::string_view path);

/// Applies all of the parts below, or none. A quorum sees it even if it changes nothing.
Request multi(const std::vector<Request>& parts);
Request create(std::string_view path, std::string_view data, NodeKind kind, Acl acl = Acl::open);
Request remove(std::string_view path);
Request set_data(std::string_view path, std::string_view data);
Request check(std::string_view path);
/// Fails with `bad_version` if the node has been written to since it was made.
Request check_unwritten(std::string_view path);

std::vector<Request> for_each(const std::vector<std::string>& paths,
                              Request (*make)(std::string_view));

/// A write that changes nothing. It serves even if an ACL refuses the check.
inline Request empty_write() {
  return multi({check("/")});
}

}  // namespace requests
}  // namespace latchkey::detail::zookeeper
