#pragma once

#include <cstdint>
#include <string_view>

#include <latchkey/detail/base/fault.hpp>

// ZooKeeper's error codes, and what each means for a request.
namespace latchkey::detail::zookeeper {

/// Those that a caller may have a use for. It can have any other value too.
enum class Status : std::int32_t {
  ok = 0,
  no_node = -101,
  no_auth = -102,
  bad_version = -103,
  node_exists = -110,
};

/// `path` is what the request was about.
Fault fault_of(Status status, std::string_view path);
/// Whether the client needs a new connection, and with it a new login.
bool ends_connection(Status status);

}  // namespace latchkey::detail::zookeeper
