#pragma once

#include <optional>
#include <string_view>

#include <latchkey/detail/base/fault.hpp>

namespace latchkey::detail::redis {

/// An error reply, and what to do about it.
struct ServerError {
  enum class Kind {
    other,
    no_script,
    moved,
    ask,
    read_only,
    no_login,       ///< The server has forgotten this connection's login, or no longer accepts it.
    no_permission,  ///< The ACL denies the command, or doesn't say what it denies.
    no_key_permission,  ///< The ACL denies a key or a channel.
    wrong_type,
    no_command,  ///< It is renamed, disabled or not implemented.
    full,        ///< Out of memory, or unable to save.
    migrating,   ///< The keys are on two nodes for the moment.
    cross_slot,  ///< A proxy shards the keys in its own way.
  };

  Kind kind = Kind::other;
  Fault fault;

  /// The server or the ACL takes the command or the key away, as opposed to failing for now.
  [[nodiscard]] bool forbidden() const {
    return kind == Kind::no_permission || kind == Kind::no_key_permission ||
           kind == Kind::no_command;
  }

  /// `script` is the source of the script that was called, if any.
  static ServerError parse(std::string_view text, std::string_view script = {});
};

/// The refusal in the reply to a `trial_write`, if it would stop a lock too.
std::optional<Fault> write_refusal(const ServerError& error);

}  // namespace latchkey::detail::redis
