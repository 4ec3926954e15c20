#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <latchkey/detail/base/fault.hpp>

#include "zookeeper/requests.hpp"
#include "zookeeper/status.hpp"

// Decodes what a server sends. It trusts no length or count.
namespace latchkey::detail::zookeeper {

inline constexpr std::size_t max_reply_size = std::size_t{16} * 1024 * 1024;
inline constexpr std::size_t max_names_in_reply = 1'000'000;

/// Messages that are not numbered in sequence.
inline constexpr std::int32_t watch_xid = -1;
inline constexpr std::int32_t ping_xid = -2;
inline constexpr std::int32_t auth_xid = -4;

struct Reply {
  std::int32_t xid = 0;
  std::int64_t zxid = 0;       ///< For a write, its own.
  Status status = Status::ok;  ///< For a multi, that of the part that failed.
  bool from_quorum = false;    ///< It is a multi's list of results, so a quorum has logged it.
  /// A node's children; the paths that a multi created; or the path whose watch has fired.
  std::vector<std::string> names;

  // Of `get_data`, and apart from the data, of `exists`.
  std::string data;
  std::int64_t created = 0;  ///< A zxid.
  Millis modified{};         ///< Since 1970, by the leader's clock.
  std::uint32_t children = 0;
  bool acl_changed = false;
  bool ephemeral = false;

  // Of `connect`.
  std::int64_t session = 0;
  Millis session_timeout{};  ///< Zero: the session has expired.
  std::string password;

  [[nodiscard]] bool ok() const { return status == Status::ok; }
  /// What is left of `length` since `modified`. ZooKeeper doesn't tell the time, so this compares
  /// the leader's clock with ours.
  [[nodiscard]] Millis time_left(Millis length) const;
  /// For a status that the caller has no use for. `path` is what the request was about.
  [[nodiscard]] Fault fault(std::string_view path) const { return fault_of(status, path); }
};

/// Removes the first message from `input`. None: it is not all there yet.
Result<std::optional<std::string_view>> take_message(std::string_view& input);
/// The reply to `op`, or else a watch event. None: it is malformed.
std::optional<Reply> decode(Op op, std::string_view message);

inline Fault unexpected_reply() {
  return outage("the server doesn't answer like ZooKeeper", true);
}

}  // namespace latchkey::detail::zookeeper
