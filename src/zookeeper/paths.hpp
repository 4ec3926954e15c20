#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The stored format: which path a lock has, and what its children are called.
namespace latchkey::detail::zookeeper {

/// Whether ZooKeeper takes it as one segment of a path.
bool is_node_name(std::string_view name);
/// A child of the chroot. What ZooKeeper would refuse in its name, and `%`, becomes `%XX`.
std::string lock_path(std::string_view chroot, std::string_view key);
/// The key whose path is that child of the chroot, if there is one.
std::optional<std::string> key_of_child(std::string_view chroot, std::string_view child);

/// A contender has one node for each marker, since Curator's mutex, kazoo's locks and Curator's
/// read/write lock each see only nodes with their own.
inline constexpr std::array<std::string_view, 3> markers{"lock-", "__lock__", "__WRIT__"};
/// Which of the three holds the milliseconds that the lease had left when it was written.
inline constexpr std::size_t ttl_node = 0;
/// Which holds the owner: the one where kazoo looks for it.
inline constexpr std::size_t owner_node = 1;
/// Which gets `revoke_message` when the lock is broken. Nothing else is ever written to it.
inline constexpr std::size_t revoke_node = 2;
/// The data with which Curator asks a holder to let go.
inline constexpr std::string_view revoke_message = "__REVOKE__";
inline constexpr std::size_t sequence_digits = 10;

/// The name of a contender's node, to which the server appends the sequence number.
inline std::string node_prefix(std::string_view token, std::string_view marker) {
  return std::string{"_c_"}.append(token).append("-").append(marker);
}

/// A child of a lock's path that has a place in its queue. It refers to the name.
struct QueueNode {
  std::string_view name;
  /// The UUID in the name of one of ours or Curator's; otherwise the whole name.
  std::string_view token;
  std::int64_t sequence = 0;
  bool reader = false;
  bool has_marker = false;  ///< One of the known locks has made it.

  /// None unless the name ends in a sequence number.
  static std::optional<QueueNode> parse(std::string_view name);
  /// Those of a path's children that have a place, first to last.
  static std::vector<QueueNode> in_order(const std::vector<std::string>& names);
};

}  // namespace latchkey::detail::zookeeper
